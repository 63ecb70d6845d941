"""Each of ONNX Runtime's exceptions catches any of ours."""

# By its full name, since this module may have been imported as a part of `onnxruntime`.
from tunesmith import Error

EPFail = Fail = InvalidArgument = InvalidGraph = InvalidProtobuf = Error
NoSuchFile = NotImplemented = RuntimeException = Error
