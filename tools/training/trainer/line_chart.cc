#include "tools/training/trainer/line_chart.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <limits>
#include <set>
#include <string_view>
#include <utility>

#include "support/format.h"

namespace lmc {
namespace {

constexpr int kWidth = 480;
constexpr int kHeight = 340;
constexpr double kLeft = 64;
constexpr double kRight = kWidth - 20;
constexpr double kTop = 40;
constexpr double kBottom = kHeight - 48;
constexpr int kMostTicks = 8;
constexpr size_t kMostDots = 60;
constexpr double kLogarithmicRatio = 8;
constexpr double kLargestDrawn = 1e100;
constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7"};
constexpr std::array kRoundFactors{1.0, 2.0, 5.0};

struct Axis {
  /// From 0 at `low` to 1 at `high`.
  double share(double value) const {
    if (is_logarithmic) return (std::log(value) - std::log(low)) / (std::log(high) - std::log(low));
    return (value - low) / (high - low);
  }

  double low;
  double high;
  bool is_logarithmic = false;
};

Axis axis_around(double low, double high) {
  if (low > 0 && high > kLogarithmicRatio * low) return {low / 1.1, high * 1.1, true};
  const double margin = std::max({(high - low) / 20, std::abs(high) / 1000, 1e-12});
  return {low - margin, high + margin};
}

std::vector<double> linear_ticks(const Axis& axis) {
  const double least_step = (axis.high - axis.low) / kMostTicks;
  const double decade = std::pow(10, std::floor(std::log10(least_step)));
  const auto* factor =
      std::ranges::find_if(kRoundFactors, [&](double f) { return f * decade >= least_step; });
  const double step = decade * (factor == kRoundFactors.end() ? 10 : *factor);
  std::vector<double> ticks;
  for (auto i = std::llround(std::ceil(axis.low / step));; ++i) {
    const double tick = static_cast<double>(i) * step;
    if (tick > axis.high) return ticks;
    ticks.push_back(tick);
  }
}

std::vector<double> logarithmic_ticks(const Axis& axis) {
  const auto first = static_cast<int>(std::floor(std::log10(axis.low)));
  const auto last = static_cast<int>(std::floor(std::log10(axis.high)));
  const bool has_room = last - first <= 3;
  std::vector<double> ticks;
  for (int power = first; power <= last; power += 1 + (last - first) / kMostTicks) {
    for (const double factor : kRoundFactors) {
      const double tick = factor * std::pow(10, power);
      if ((factor == 1 || has_room) && tick >= axis.low && tick <= axis.high) ticks.push_back(tick);
    }
  }
  return ticks;
}

std::string text_at(double x, double y, std::string_view attributes, std::string text) {
  text = replace_all(replace_all(std::move(text), "&", "&amp;"), "<", "&lt;");
  return strf("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes,
              replace_all(text, ">", "&gt;"));
}

class ChartDrawing {
 public:
  ChartDrawing(const LineChart& chart, double last_x) : chart_(chart), x_{0, last_x} {
    double low = std::numeric_limits<double>::infinity();
    double high = -low;
    for (const auto& [name, points] : chart.series) {
      for (const LineChart::Point& point : points) {
        low = std::min(low, point.y);
        high = std::max(high, point.y);
      }
    }
    if (low <= high) y_ = axis_around(low, high);
  }

  std::string draw(const std::set<std::string>& all_series) const {
    std::string svg = draw_axes();
    double legend_y = kTop;
    for (const auto& [name, points] : chart_.series) {
      const auto index = std::distance(all_series.begin(), all_series.find(name));
      const char* colour = kColours.at(index % kColours.size());
      svg += draw_line(points, colour);
      legend_y += 16;
      svg += text_at(kRight - 8, legend_y, strf("text-anchor='end' fill='{}'", colour), name);
    }
    return svg;
  }

 private:
  double across(double x) const { return std::lerp(kLeft, kRight, x_.share(x)); }
  double down(double y) const { return std::lerp(kBottom, kTop, y_.share(y)); }

  std::string draw_axes() const {
    std::string svg = text_at(kLeft, kTop - 14, "font-size='15' font-weight='bold'", chart_.title);
    svg += text_at((kLeft + kRight) / 2, kBottom + 36, "text-anchor='middle'", chart_.x_label);
    std::string grid;
    for (const double x : linear_ticks(x_)) {
      grid += strf("M{:.1f} {}V{}", across(x), kTop, kBottom);
      svg += text_at(across(x), kBottom + 18, "text-anchor='middle'", strf("{:.6g}", x));
    }
    for (const double y : y_.is_logarithmic ? logarithmic_ticks(y_) : linear_ticks(y_)) {
      grid += strf("M{} {:.1f}H{}", kLeft, down(y), kRight);
      svg += text_at(kLeft - 8, down(y) + 4, "text-anchor='end'", strf("{:.6g}", y));
    }
    return svg + strf("<path d='{}' stroke='#e2e2e2'/>\n", grid);
  }

  std::string draw_line(const std::vector<LineChart::Point>& points, const char* colour) const {
    std::vector<std::string> corners;
    std::string dots;
    for (const auto& [x, y] : points) {
      corners.push_back(strf("{:.1f},{:.1f}", across(x), down(y)));
      if (points.size() > kMostDots) continue;
      dots +=
          strf("<circle cx='{:.1f}' cy='{:.1f}' r='2.5' fill='{}'/>\n", across(x), down(y), colour);
    }
    return strf("<polyline points='{}' fill='none' stroke='{}' stroke-width='1.5'/>\n{}",
                join(corners, " "), colour, dots);
  }

  const LineChart& chart_;
  Axis x_;
  Axis y_{0, 1};
};

}  // namespace

std::string draw_svg(std::vector<LineChart> charts) {
  std::set<std::string> all_series;
  double last_x = std::numeric_limits<float>::min();
  for (LineChart& chart : charts) {
    for (auto& [name, points] : chart.series) {
      all_series.insert(name);
      std::erase_if(points, [](const LineChart::Point& point) {
        return !(std::abs(point.x) < kLargestDrawn && std::abs(point.y) < kLargestDrawn);
      });
      for (const LineChart::Point& point : points) last_x = std::max(last_x, point.x);
    }
  }
  std::string svg = strf(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='12' fill='#333'>\n"
      "<rect width='100%' height='100%' fill='white'/>\n",
      kWidth * charts.size(), kHeight);
  for (size_t i = 0; i < charts.size(); ++i) {
    svg += strf("<g transform='translate({} 0)'>\n{}</g>\n", kWidth * i,
                ChartDrawing(charts[i], last_x).draw(all_series));
  }
  return svg + "</svg>\n";
}

}  // namespace lmc
