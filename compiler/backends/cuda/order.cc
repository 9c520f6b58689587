#include "compiler/backends/cuda/order.h"

#include <algorithm>
#include <array>
#include <map>

namespace lmc {
namespace {

constexpr size_t kMaxBuffersInLaunch = 128;  // A kernel's parameters end at 4 KB.

// With any other two claims, each kernel could get partly on the chip, and both wait for ever.
bool are_halves(const Command& a, const Command& b) {
  return std::ranges::is_permutation(
      std::array{a.claim, b.claim},
      std::array{Command::Claim::kFirstHalf, Command::Claim::kSecondHalf});
}

bool fit_one_launch(const Command& a, const Command& b) {
  return a.reads.size() + a.writes.size() + b.reads.size() + b.writes.size() <= kMaxBuffersInLaunch;
}

void share_launch(Command& host, Command& guest) {
  std::vector<Launch::Part>& parts = std::get<Launch>(host.action).parts;
  std::ranges::move(std::get<Launch>(guest.action).parts, std::back_inserter(parts));
  // A scatter's blocks take long, so they go first.
  std::ranges::stable_sort(parts, std::greater(), &Launch::Part::index);
  host.label += "; " + guest.label;
  host.reads.merge(guest.reads);
  host.writes.merge(guest.writes);
  host.succeeds.merge(guest.succeeds);
}

/// Which of the commands so far use each buffer, and which claim the GPU.
class Hazards {
 public:
  // Two writers of one buffer need no order, since they write different parts of it.
  Predecessors of(const Command& command, const std::vector<Command>& earlier) {
    std::vector<size_t> rivals;
    const auto append = std::back_inserter(rivals);
    for (BufferId buffer : command.reads) std::ranges::copy(writers_[buffer], append);
    for (BufferId buffer : command.writes) std::ranges::copy(readers_[buffer], append);
    for (BufferId buffer : command.succeeds) {
      std::ranges::copy(writers_[buffer], append);
      std::ranges::copy(readers_[buffer], append);
    }
    if (command.claims_gpu()) {
      std::ranges::copy_if(scans_, append,
                           [&](size_t i) { return !are_halves(command, earlier[i]); });
    }
    std::ranges::sort(rivals, std::greater());
    Predecessors predecessors;
    for (size_t i : rivals) predecessors.add(i, earlier[i].follows);
    return predecessors;
  }

  void note(const Command& command, size_t place) {
    for (BufferId buffer : command.reads) readers_[buffer].push_back(place);
    for (BufferId buffer : command.writes) writers_[buffer].push_back(place);
    if (command.claims_gpu()) scans_.push_back(place);
  }

 private:
  std::map<BufferId, std::vector<size_t>> readers_;
  std::map<BufferId, std::vector<size_t>> writers_;
  std::vector<size_t> scans_;
};

}  // namespace

void order_by_hazards(std::vector<Command>& commands, bool shares_launches) {
  std::vector<Command> ordered;
  Hazards hazards;
  std::map<std::vector<size_t>, std::vector<size_t>> launches;  // by what they wait for
  for (Command& command : commands) {
    if (auto* loop = std::get_if<Loop>(&command.action))
      order_by_hazards(loop->body, shares_launches);
    command.follows = hazards.of(command, ordered);
    if (shares_launches && std::holds_alternative<Launch>(command.action)) {
      std::vector<size_t>& hosts = launches[command.follows.nearest()];
      const auto has_room = [&](size_t i) { return fit_one_launch(ordered[i], command); };
      if (const auto host = std::ranges::find_if(hosts, has_room); host != hosts.end()) {
        hazards.note(command, *host);
        share_launch(ordered[*host], command);
        continue;
      }
      hosts.push_back(ordered.size());
    }
    hazards.note(command, ordered.size());
    ordered.push_back(std::move(command));
  }
  commands = std::move(ordered);
}

}  // namespace lmc
