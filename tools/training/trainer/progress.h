#pragma once

#include <string>

#include "tools/common/stopwatch.h"

namespace lmc {

struct Progress {
  std::string title;
  double fraction;
  std::string figures;
  double seconds_left;
};

/// On a terminal, one line of standard error that is redrawn, and wiped at the end of this
/// object's life. Elsewhere, a plain line now and then.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(const Progress& progress);

 private:
  bool terminal_;
  Stopwatch since_line_;
};

/// "0:07", "12:40", "3:05:09"
std::string clock_time(double seconds);

}  // namespace lmc
