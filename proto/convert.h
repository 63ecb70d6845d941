#pragma once

#include <string>
#include <vector>

#include "proto/protocol.h"
#include "support/job.h"
#include "support/trial.h"

// Between messages and plain types. Messages come from other machines, so each FromProto checks all
// that later code relies on, and throws an RpcError that names the field.

namespace tunesmith {

namespace v1 {
class Hardware;
class KernelJob;
class Key;
class Measurement;
class Miss;
class MissMark;
class ModelJob;
class ModelMeasurement;
class Record;
class Trial;
class Version;
class Worker;
}  // namespace v1

v1::Key ToProto(const Key& key);
Key FromProto(const v1::Key& key);

v1::Measurement ToProto(const Measurement& measurement);
Measurement FromProto(const v1::Measurement& measurement);

v1::Trial ToProto(const Trial& trial);
Trial FromProto(const v1::Trial& trial);

v1::Record ToProto(const Record& record, const Key& asked_for);
Record FromProto(const v1::Record& record, const Key& asked_for);

v1::Miss ToProto(const Miss& miss);
Miss FromProto(const v1::Miss& miss);
v1::MissMark ToProto(const MissMark& mark);
MissMark FromProto(const v1::MissMark& mark);

v1::KernelJob ToProto(const Job& job);
Job FromProto(const v1::KernelJob& job);

// Here the job's paths are the hashes of its files.
v1::ModelJob ToProto(const ModelJob& job);
ModelJob FromProto(const v1::ModelJob& job);

v1::ModelMeasurement ToProto(const ModelMeasurement& measurement);
ModelMeasurement FromProto(const v1::ModelMeasurement& measurement);

v1::Hardware ToProto(const Hardware& hardware);
Hardware FromProto(const v1::Hardware& hardware);

v1::Worker ToProto(const WorkerIdentity& worker);
WorkerIdentity FromProto(const v1::Worker& worker);

v1::Version OurVersion();

// Rejects a peer whose jobs this release would misread, or that would misread this release's.
void ExpectCompatible(const v1::Version& version);

}  // namespace tunesmith
