#pragma once

#include <map>
#include <string>
#include <vector>

namespace lmc {

struct LineChart {
  struct Point {
    double x = 0;  ///< at least 0
    double y = 0;  ///< left out unless finite
  };

  std::string title;
  std::string x_label;
  std::map<std::string, std::vector<Point>> series;
};

/// The charts side by side. A series has one colour in all, and a wide range a logarithmic axis.
std::string draw_svg(std::vector<LineChart> charts);

}  // namespace lmc
