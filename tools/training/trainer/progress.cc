#include "tools/training/trainer/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "support/format.h"
#include "tools/common/console.h"

namespace lmc {
namespace {

constexpr double kSecondsBetweenLines = 10;
constexpr int kWidestBar = 30;
constexpr int kUsualColumns = 80;
constexpr const char* kWipeLine = "\r\x1B[K";

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return !Redirection::is_active() && isatty(STDERR_FILENO) != 0 &&
         (kind == nullptr || std::string_view(kind) != "dumb");
}

int terminal_columns() {
  winsize size{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return known ? size.ws_col : kUsualColumns;
}

std::string draw_bar(double fraction, int width) {
  if (width <= 0) return "";
  std::string bar(static_cast<size_t>(fraction * width), '#');
  bar.resize(width, '.');
  return strf(" [{}]", bar);
}

}  // namespace

ProgressBar::ProgressBar() : terminal_(is_terminal()) {}

ProgressBar::~ProgressBar() {
  if (terminal_) std::fputs(kWipeLine, stderr);
}

void ProgressBar::show(const Progress& progress) {
  const std::string figures = strf(" {:3.0f}%  {}  {} left", 100 * progress.fraction,
                                   progress.figures, clock_time(progress.seconds_left));
  if (terminal_) {
    // A line that wrapped could not be redrawn.
    const int columns = terminal_columns() - 1;
    const int room = columns - static_cast<int>(progress.title.size() + figures.size() + 3);
    const std::string line =
        progress.title + draw_bar(progress.fraction, std::min(room, kWidestBar)) + figures;
    std::fputs((kWipeLine + line.substr(0, columns)).c_str(), stderr);
  } else if (since_line_.seconds() >= kSecondsBetweenLines) {
    print_note(progress.title + figures);
    since_line_ = {};
  }
}

std::string clock_time(double seconds) {
  const double whole = std::round(seconds);
  const double minutes = std::floor(whole / 60);
  if (minutes < 60) return strf("{:.0f}:{:02.0f}", minutes, std::fmod(whole, 60));
  return strf("{:.0f}:{:02.0f}:{:02.0f}", std::floor(minutes / 60), std::fmod(minutes, 60),
              std::fmod(whole, 60));
}

}  // namespace lmc
