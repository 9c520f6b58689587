#pragma once

#include <string>
#include <vector>

#include "runtime/core/safetensors.h"
#include "support/error.h"
#include "tools/reference/executor.h"
#include "tools/training/session/session.h"
#include "tools/training/session/signature.h"

namespace lmc {

/// The safetensors file that holds an entry point's inputs.
class InputFile {
 public:
  /// Throws Error, naming the tensor, if one is missing, surplus or of the wrong kind.
  InputFile(std::string path, Signature signature);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::string& entry() const { return signature_.entry; }

  /// `settle_dimensions`, in which the inputs' shapes and values bind what --dim and the weights
  /// leave open. Throws Error if an input then has the wrong shape. Returns the dimensions,
  /// of which the padded ones may be less than a plan's.
  Bindings settle(Model& model, RunFlags flags) const;
  void write_to(Session& session) const;
  /// The elements that `write_to` would leave in the input of that name, which has this type.
  Elements elements(const std::string& name, const Type& type) const;

 private:
  void check_names() const;
  void check_elements(const Signature::Input& input) const;
  const runtime::StoredTensor& stored(const Signature::Input& input) const;
  Error mismatch(const Signature::Input& input, const std::string& detail) const;

  std::string path_;
  Signature signature_;
  std::string content_;
  std::vector<runtime::StoredTensor> tensors_;  ///< views into `content_`
};

}  // namespace lmc
