#include <unordered_map>

#include "compiler/loops/kernel.h"

namespace tunesmith {
namespace {

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel) : kernel_(kernel) {
    for (const Expr& size : kernel.sizes) assignable_[size.get()] = false;
  }

  void VerifyBlock(const Block& block, const Expr& index = {}) {
    const auto outside = assignable_;
    if (index.defined()) assignable_[index.get()] = false;
    for (const Statement& statement : block) statement.Visit(*this);
    assignable_ = outside;
  }

  void operator()(const For& s) {
    Expect(s.begin, Type());
    Expect(s.end, Type());
    ++loops_;
    VerifyBlock(s.body, s.variable);
    --loops_;
  }
  void operator()(const Parallel& s) {
    Check(loops_ == 0, "a parallel region is nested");
    Expect(s.count, Type());
    Verifier(kernel_).VerifyTask(s);
  }
  void operator()(const Launch& s) {
    Check(loops_ == 0, "a launch is nested");
    Check(s.threads > 0 && s.threads % kWarpSize == 0, "a launch has no whole warps");
    Expect(s.blocks, Type());
    Verifier(kernel_).VerifyThread(s);
  }
  void operator()(const Barrier&) {}
  void operator()(const Exchange& s) {
    Check(in_launch_ && s.mask < kWarpSize, "an exchange reaches outside a warp");
    (*this)(Let{s.variable, s.value});
  }
  void operator()(const Mma& s) {
    Check(in_launch_ && SizeOf(s.a_type) == SizeOf(s.b_type), "tensor cores lack a product");
    Expect(s.a, {DType::kU32, 4});
    Expect(s.b, {DType::kU32, 2});
    Expect(s.sums, {IsFloat(s.a_type) ? DType::kF32 : DType::kI32, 4});
    (*this)(Let{s.variable, s.sums});
  }
  void operator()(const LoadMatrices& s) {
    ExpectShared(s.buffer);
    Expect(s.index, Type());
    assignable_[s.variable.get()] = false;
  }
  void operator()(const AwaitWrites&) {}
  void operator()(const Arrive& s) {
    Check(in_launch_, "an arrival outside a launch");
    Expect(s.counter, Type());
    assignable_[s.variable.get()] = false;
  }
  void operator()(const If& s) {
    Expect(s.condition, {DType::kBool});
    VerifyBlock(s.then);
    VerifyBlock(s.otherwise);
  }
  void operator()(const Let& s) {
    Expect(s.value, s.variable.type());
    assignable_[s.variable.get()] = s.assignable;
  }
  void operator()(const Assign& s) {
    Expect(s.value, s.variable.type());
    Check(assignable_[s.variable.get()], "a fixed variable is assigned");
  }
  void operator()(const Write& s) {
    if (s.asynchronous) ExpectShared(s.buffer);
    Expect(s.index, {DType::kI64, s.value.lanes()});
    Expect(s.value, {kernel_.buffers.at(s.buffer).dtype, s.index.lanes()});
  }
  void operator()(const Prefetch& s) {
    Check(s.buffer >= 0 && s.buffer < kernel_.buffers.size(), "a prefetch from no buffer");
    Expect(s.index, Type());
  }

 private:
  void VerifyTask(const Parallel& region) {
    loops_ = 1;
    if (region.worker.defined()) (*this)(Let{region.worker, 0});
    VerifyBlock(region.body, region.variable);
  }

  void VerifyThread(const Launch& launch) {
    loops_ = 1;
    in_launch_ = true;
    assignable_[launch.block.get()] = false;
    VerifyBlock(launch.body, launch.thread);
  }

  void ExpectShared(int buffer) const {
    Check(in_launch_ && kernel_.buffers.at(buffer).space == KernelBuffer::Space::kShared,
          "a statement needs shared memory");
  }

  void Expect(const Expr& e, Type type) const {
    Check(e.type() == type, "a statement has an operand of the wrong type");
    Visit(e, [&](const Expr& node) {
      Check(node.op() != Op::kRead, "a read was not lowered to a load");
      Check(node.op() != Op::kVariable || assignable_.contains(node.get()),
            "a variable is used outside its scope");
      Check(node.op() != Op::kLoad || kernel_.buffers.at(SourceOf(node)).dtype == node.dtype(),
            "a load has another type than its buffer");
    });
  }

  const Kernel& kernel_;
  std::unordered_map<const ExprNode*, bool> assignable_;  // For each variable in scope.
  int loops_ = 0;  // Around the statement, with any region or launch.
  bool in_launch_ = false;
};

}  // namespace

void Verify(const Kernel& kernel) { Verifier(kernel).VerifyBlock(kernel.body); }

}  // namespace tunesmith
