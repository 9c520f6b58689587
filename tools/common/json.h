#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lmc {

/// A JSON object on one line, with its keys in the order that they were added.
class JsonObject {
 public:
  JsonObject& add(std::string_view key, int64_t value);
  JsonObject& add(std::string_view key, double value);
  JsonObject& add(std::string_view key, std::string_view value);
  JsonObject& add(std::string_view key, const std::vector<JsonObject>& value);

  friend std::string to_string(const JsonObject& object);

 private:
  JsonObject& add_encoded(std::string_view key, std::string_view value);

  std::vector<std::string> members_;
};

}  // namespace lmc
