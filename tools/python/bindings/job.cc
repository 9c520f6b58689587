#include "tools/python/bindings/job.h"

#include <atomic>
#include <chrono>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/common/console.h"
#include "tools/common/failures.h"
#include "tools/python/bindings/bindings.h"

namespace lmc::python {
namespace {

constexpr std::chrono::milliseconds kBetweenLooks(20);

/// What the two threads share.
class Job : public Caller, public Console {
 public:
  void ask_to_stop() { stops_ = true; }
  bool asks_to_stop() const override { return stops_; }

  void write(Stream stream, std::string_view lines) override {
    const std::lock_guard lock(mutex_);
    unshown_.emplace_back(stream, lines);
  }

  /// With the GIL.
  void show_output() {
    for (const auto& [stream, lines] : take_output()) {
      const nb::object file =
          nb::module_::import_("sys").attr(stream == Stream::kResults ? "stdout" : "stderr");
      nb::module_::import_("builtins")
          .attr("print")(decoded(lines), nb::arg("end") = "", nb::arg("file") = file,
                         nb::arg("flush") = true);
    }
  }

 private:
  using Output = std::vector<std::pair<Stream, std::string>>;

  Output take_output() {
    const std::lock_guard lock(mutex_);
    return std::exchange(unshown_, {});
  }

  std::atomic<bool> stops_ = false;
  std::mutex mutex_;
  Output unshown_;
};

/// The message, if the work failed.
using Ending = std::future<std::optional<std::string>>;

Ending start(const std::shared_ptr<Job>& job, std::function<void(Caller&)> work) {
  return std::async(std::launch::async, [job, work = std::move(work)] {
    const Redirection redirection(*job);
    std::optional<std::string> failure;
    try {
      work(*job);
    } catch (const Interrupted&) {
      failure = "interrupted";
    } catch (const std::exception& error) {
      failure = message_of(error);
    }
    return failure;
  });
}

bool ends_soon(const Ending& ending) {
  const nb::gil_scoped_release released;
  return ending.wait_for(kBetweenLooks) == std::future_status::ready;
}

void follow(Job& job, const Ending& ending) {
  for (bool has_ended = false; !has_ended;) {
    has_ended = ends_soon(ending);
    job.show_output();
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

/// The process waits for such work when it exits, and then destroys the statics that it uses.
void leave(Ending ending) {
  static std::vector<Ending> left;  // under the GIL
  left.push_back(std::move(ending));
}

void wait_for_stop(Job& job, Ending ending) {
  try {
    follow(job, ending);
  } catch (const nb::python_error&) {
    leave(std::move(ending));
    throw;
  }
  // It says how to resume.
  if (const std::optional<std::string> failure = ending.get()) {
    job.write(Console::Stream::kNotes, *failure + '\n');
    job.show_output();
  }
}

}  // namespace

void run_job(std::function<void(Caller&)> work, OnSignal on_signal) {
  const auto job = std::make_shared<Job>();
  Ending ending = start(job, std::move(work));
  try {
    follow(*job, ending);
  } catch (const nb::python_error&) {
    job->ask_to_stop();
    if (on_signal == OnSignal::kWait) {
      wait_for_stop(*job, std::move(ending));
    } else {
      leave(std::move(ending));
    }
    throw;
  }
  if (const std::optional<std::string> failure = ending.get()) throw Error("{}", *failure);
}

}  // namespace lmc::python
