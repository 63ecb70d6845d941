#include "runtime/cuda/graph.h"

namespace tunesmith::runtime {

bool GpuGraph::Begin(const Driver& driver) {
  Release();
  driver_ = &driver;
  return driver.current_context(&context_) && driver.create_graph(&graph_, 0);
}

bool GpuGraph::Add(const Driver::KernelNode& kernel) {
  const Driver::Handle before = last_node_;
  return driver_->add_kernel_node(&last_node_, graph_, before != nullptr ? &before : nullptr,
                                  before != nullptr ? 1 : 0, &kernel);
}

bool GpuGraph::Add(const Driver::CopyNode& copy) {
  const Driver::Handle before = last_node_;
  return driver_->add_copy_node(&last_node_, graph_, before != nullptr ? &before : nullptr,
                                before != nullptr ? 1 : 0, &copy, context_);
}

bool GpuGraph::End() {
  Driver::Handle instance = nullptr;
  const bool made = driver_->instantiate(&instance, graph_, 0);
  Release();
  if (made) instance_ = instance;
  return made;
}

void GpuGraph::Release() {
  if (graph_ != nullptr) driver_->destroy_graph.Try(graph_);
  if (instance_ != nullptr) driver_->destroy_instance.Try(instance_);
  graph_ = last_node_ = instance_ = nullptr;
}

}  // namespace tunesmith::runtime
