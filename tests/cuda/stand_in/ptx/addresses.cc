#include "tests/cuda/stand_in/ptx/addresses.h"

#include <algorithm>

namespace stand_in::ptx {
namespace {

constexpr uint64_t kWindowMask = 0xffULL << 56;

// The lanes that take no part repeat the first that does, which spares the loops a mask.
template <typename T>
Lanes<T> AddressesOf(const Warp& warp, const Access& access) {
  Lanes<T> addresses = warp.Read<T>(access.address);
  for (Mask idle = ~access.lanes; idle != 0; idle &= idle - 1)
    addresses[std::countr_zero(idle)] = addresses[std::countr_zero(access.lanes)];
  for (T& address : addresses) address += static_cast<T>(access.offset);
  return addresses;
}

char* Within(std::span<char> memory, uint64_t offset, size_t bytes) {
  return offset <= memory.size() && bytes <= memory.size() - offset ? &memory[offset] : nullptr;
}

char* FindGlobal(const Warp& warp, uint64_t address, size_t bytes, Access::Kind kind) {
  const Launch& launch = warp.block.launch;
  if ((address & kWindowMask) != kTableWindow) return launch.find_global(address, bytes);
  if (kind == Access::kWrite) return nullptr;
  return Within(const_cast<std::string&>(launch.program->tables), address - kTableWindow, bytes);
}

char* Find(Warp& warp, const Access& access, int lane, uint64_t address) {
  Space space = access.space;
  if (space == Space::kGeneric) {
    const uint64_t window = address & kWindowMask;
    space = window == kSharedWindow  ? Space::kShared
            : window == kLocalWindow ? Space::kLocal
                                     : Space::kGlobal;
    if (space != Space::kGlobal) address -= window;
  }
  if (space == Space::kGlobal) return FindGlobal(warp, address, access.bytes, access.kind);
  if (space == Space::kShared)
    return Within(warp.block.shared, address - kSharedStart, access.bytes);
  const size_t frame = warp.local.size() / kWarpSize;
  return Within(std::span(warp.local).subspan(lane * frame, frame), address, access.bytes);
}

template <typename T>
Lanes<char*> LocateEach(Warp& warp, const Access& access, const Lanes<T>& addresses) {
  Lanes<char*> places;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int culprit = (access.lanes >> lane & 1) != 0 ? lane : std::countr_zero(access.lanes);
    if (addresses[lane] % access.alignment != 0)
      throw Fault{kMisalignedAddress, "a misaligned address", culprit, access.text};
    places[lane] = Find(warp, access, lane, addresses[lane]);
    if (places[lane] == nullptr)
      throw Fault{kIllegalAddress, "an address out of bounds", culprit, access.text};
  }
  return places;
}

template <typename T>
void HideRaces(Warp& warp, const Access& access, WriteLog& log, const Lanes<T>& addresses,
               Lanes<char*>& places) {
  const WriteLog::Writer ours = access.kind == Access::kReadOnly ? 0 : warp.AsWriter();
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const WriteLog::Writer mine = access.kind == Access::kRead ? warp.AsWriter(lane) : ours;
    const WriteLog::Writer* writers = log.WritersFrom(addresses[lane]);
    const auto is_seen = [&](WriteLog::Writer writer) {
      return writer == WriteLog::kNobody || writer == ours || writer == mine;
    };
    if (std::all_of(writers, writers + access.bytes, is_seen)) continue;
    for (uint32_t byte = 0; byte < access.bytes; ++byte)
      warp.spoilt[lane][byte] = is_seen(writers[byte]) ? places[lane][byte] : kPoison;
    places[lane] = warp.spoilt[lane].data();
  }
}

// Mostly all lanes are within one allocation, and one look-up does for them.
template <typename T>
Lanes<char*> LocateAll(Warp& warp, const Access& access, const Lanes<T>& addresses) {
  T lowest = addresses[0];
  T highest = addresses[0];
  T any = 0;
  for (const T address : addresses) {
    lowest = std::min(lowest, address);
    highest = std::max(highest, address);
    any |= address;
  }
  const T spread = highest - lowest;
  char* first = nullptr;
  if ((any & (access.alignment - 1)) == 0 && spread < uint64_t{1} << 40) {
    const size_t extent = size_t{spread} + access.bytes;
    if (access.space == Space::kShared) {
      first = Within(warp.block.shared, uint64_t{lowest} - kSharedStart, extent);
    } else if (access.space != Space::kLocal) {
      first = FindGlobal(warp, lowest, extent, access.kind);
    }
  }
  Lanes<char*> places;
  if (first == nullptr) {
    places = LocateEach(warp, access, addresses);
  } else {
    for (int lane = 0; lane < kWarpSize; ++lane) places[lane] = first + (addresses[lane] - lowest);
  }

  const bool is_shared = access.space == Space::kShared;
  WriteLog& log = is_shared ? warp.block.shared_writes : warp.block.global_writes;
  if (access.kind == Access::kWrite && (is_shared || access.space == Space::kGlobal)) {
    warp.ForActiveLanes(
        [&](int lane) { log.Record(addresses[lane], access.bytes, warp.AsWriter(lane)); });
  } else if ((is_shared || access.kind == Access::kReadOnly) &&
             log.MayCover(lowest, highest + access.bytes)) {
    HideRaces(warp, access, log, addresses, places);
  }
  return places;
}

// Shared memory serves 128 bytes' worth of lanes at a time. Within such a share, every further word
// that one of the 32 banks is asked for takes another turn.
int ExtraTurns(const Access& access, const Lanes<uint32_t>& addresses) {
  const uint32_t width = std::max(access.bytes, 4U);
  const int share = static_cast<int>(128 / width);
  int turns = 0;
  for (int first = 0; first < kWarpSize; first += share) {
    Lanes<uint32_t> units;
    Lanes<int> asked{};
    int count = 0;
    int most = 1;
    for (int lane = first; lane < first + share; ++lane) {
      const uint32_t unit = addresses[lane] / width;
      if ((access.lanes >> lane & 1) == 0 || std::count(&units[0], &units[count], unit) > 0)
        continue;
      units[count++] = unit;
      most = std::max(most, ++asked[unit % share]);
    }
    turns += most - 1;
  }
  return turns;
}

}  // namespace

Lanes<char*> Locate(Warp& warp, const Access& access) {
  if (access.space == Space::kGeneric || access.space == Space::kGlobal)
    return LocateAll(warp, access, AddressesOf<uint64_t>(warp, access));
  const Lanes<uint32_t> addresses = AddressesOf<uint32_t>(warp, access);
  if (access.space == Space::kShared && warp.block.launch.counts_bank_conflicts)
    warp.block.counts.bank_conflicts += ExtraTurns(access, addresses);
  return LocateAll(warp, access, addresses);
}

}  // namespace stand_in::ptx
