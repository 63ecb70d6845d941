#include "runtime/cuda/resident_model.h"

#include <pthread.h>

#include "runtime/last_error.h"

namespace tunesmith::runtime {
namespace {

// Sessions know nothing of each other, so this is the one place where they can meet.
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
ResidentModel* residents = nullptr;

struct Lock {
  Lock() { pthread_mutex_lock(&mutex); }
  ~Lock() { pthread_mutex_unlock(&mutex); }
};

}  // namespace

ResidentModel* ResidentModel::Acquire(const Model& model, int ordinal) {
  const Lock lock;
  ResidentModel* resident = residents;
  while (resident != nullptr && resident->gpu_.ordinal() != ordinal) resident = resident->next_;
  if (resident == nullptr) {
    resident = New<ResidentModel>();
    if (resident == nullptr) {
      Failure("out of memory");
      return nullptr;
    }
    if (!resident->Load(model, ordinal)) {
      resident->Destroy();
      return nullptr;
    }
    resident->next_ = residents;
    residents = resident;
  }
  ++resident->users_;
  return resident;
}

void ResidentModel::Release() {
  const Lock lock;
  if (--users_ > 0) return;
  ResidentModel** link = &residents;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
  Destroy();
}

bool ResidentModel::Load(const Model& model, int ordinal) {
  const Plan& plan = *model.plan;
  if (!gpu_.Open(ordinal) || !gpu_.Enter()) return false;
  if (!kernels_.Allocate(plan.kernels.size)) return Failure("out of memory");
  for (int64_t index = 0; index < plan.kernels.size; ++index) {
    const auto* image = reinterpret_cast<const GpuImage*>(model.code + plan[plan.kernels][index]);
    if (!kernels_[index].Load(gpu_, *image)) return false;
  }
  if (GpuStream stream;
      !weights_.Allocate(gpu_.driver(), plan.weight_bytes) || !stream.Open(gpu_.driver()) ||
      !stream.Upload(weights_.data(), model.weights, plan.weight_bytes) || !stream.Finish())
    return false;
  gpu_.Leave();
  return true;
}

void ResidentModel::Destroy() {
  gpu_.EnterToClose();
  Delete(this);
}

}  // namespace tunesmith::runtime
