#pragma once

#include "runtime/cuda/gpu.h"
#include "runtime/cuda/graph.h"

namespace tunesmith::runtime {

// Work for a GPU, done in order. A method that returns false has set the last error.
//
// Launches and copies within the GPU are gathered into a stretch, which ends where the host has to
// take part. A stretch that is word for word what it was in the run before becomes a CUDA graph.
// So static models, loops and run-time sizes all replay whenever they can, and never wrongly.
class GpuStream {
 public:
  GpuStream() = default;
  GpuStream(const GpuStream&) = delete;
  GpuStream& operator=(const GpuStream&) = delete;
  ~GpuStream();

  // Called once.
  bool Open(const Driver& driver);

  Driver::Handle handle() const { return stream_; }

  // Starts a run. Until the first, nothing is replayed. The run's work comes after what the process
  // has put on the default stream, which may be writing an input, even a pinned one, or reading the
  // last run's outputs.
  void Rewind();
  // Comes before memory that the stretches mention is freed.
  void ForgetStretches();

  bool Launch(const GpuKernel& kernel, void* const* addresses, int64_t address_count,
              const int64_t* sizes);
  bool Copy(void* to, const void* from, int64_t bytes);

  // Pinned host memory is read or written at any time up to Finish.
  bool Upload(void* to, const void* from, int64_t bytes);
  bool Download(void* to, const void* from, int64_t bytes);
  bool Fill(void* to, unsigned char value, int64_t bytes);

  // Makes a graph of the launches and copies since the last Flush, in place of running them.
  bool Record(GpuGraph& graph);
  bool Launch(const GpuGraph& graph);

  // Time on the GPU. The second waits for the work in between.
  bool StartClock();
  bool StopClock(double& seconds);

  // Ends the stretch, and hands it to the GPU. The second waits for it too.
  bool Flush();
  bool Finish();
  // Drops what has not been issued, and waits for the rest. Leaves the last error alone.
  void Abandon();

  // From now on, work that is waited for counts as hung after so long. Zero is for ever. Nothing
  // but the end of the process stops a hung kernel, and to free any memory would wait for it.
  void SetPatience(double seconds) { patience_ = seconds; }
  bool hung() const { return hung_; }

 private:
  // A list of commands, each a few words.
  class Commands {
   public:
    // Room for more words at the end, or null.
    int64_t* Extend(int64_t words);
    bool Assign(const Commands& other);
    void Clear() { size_ = 0; }
    bool operator==(const Commands& other) const;

    int64_t* begin() const { return reinterpret_cast<int64_t*>(pages_.data()); }
    int64_t* end() const { return begin() + size_; }

   private:
    Pages pages_;
    int64_t size_ = 0;
  };

  struct Stretch {
    Commands commands;
    GpuGraph graph;
    bool recording_failed = false;
  };

  static constexpr int kMaxStretches = 64;

  int64_t* Add(Driver::Handle function, int64_t words);

  bool Replay(Stretch& stretch);
  bool Build(GpuGraph& graph) const;
  bool Issue() const;
  template <typename OnKernel, typename OnCopy>
  bool ForEachPending(OnKernel on_kernel, OnCopy on_copy) const;
  void DropPending();
  static void Forget(Stretch& stretch);

  bool FollowDefaultStream();
  bool Wait();

  const Driver* driver_ = nullptr;
  Driver::Handle stream_ = nullptr;
  Driver::Handle start_ = nullptr;  // Events.
  Driver::Handle stop_ = nullptr;
  Driver::Handle default_stream_done_ = nullptr;
  GpuMemory arrivals_;
  Commands pending_;
  int64_t pending_count_ = 0;
  Stretch stretches_[kMaxStretches];
  int next_stretch_ = kMaxStretches;
  bool starts_run_ = false;  // The next work that is issued does.
  double patience_ = 0;
  bool hung_ = false;
};

}  // namespace tunesmith::runtime
