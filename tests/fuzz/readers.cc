#include "tests/fuzz/readers.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "compiler/analysis/verify.h"
#include "compiler/driver/pipeline.h"
#include "compiler/formats/model_file.h"
#include "compiler/formats/text.h"
#include "compiler/onnx/export.h"
#include "compiler/onnx/import.h"
#include "compiler/plan/describe.h"
#include "compiler/plan/dot.h"
#include "runtime/text/digest.h"
#include "runtime/text/passage.h"
#include "runtime/text/text_decoder.h"
#include "runtime/text/text_file.h"
#include "schema/envelope.h"
#include "support/bytes.h"
#include "support/error.h"
#include "tests/fuzz/seeds.h"
#include "tools/training/checkpoints/resume.h"
#include "tools/training/tables/labelled_texts.h"
#include "tools/training/tables/table.h"
#include "tools/training/trainer/line_chart.h"
#include "tools/training/trainer/schedule.h"

namespace lmc::fuzz {
namespace {

constexpr std::string_view kOrigin = "the input";

/// What must be true of any input that has been accepted. A later refusal breaks it too.
template <class Property>
void require(std::string_view what, const Property& holds) {
  try {
    if (!holds()) throw Error("it does not");
  } catch (const Error& error) {
    throw InternalError("{}: {}", what, error.what());
  }
}

/// For a reader that takes a path. The file lasts until the next call.
std::filesystem::path as_file(std::string_view content) {
  static const int file = memfd_create("input", MFD_CLOEXEC);
  if (ftruncate(file, 0) != 0 ||
      pwrite(file, content.data(), content.size(), 0) != std::ssize(content)) {
    throw InternalError("cannot hold the input");
  }
  return strf("/proc/self/fd/{}", file);
}

/// Replaces its last bytes by the checksum of the others.
std::string with_checksum(std::string file) {
  file.resize(std::max(file.size(), sizeof(uint64_t)) - sizeof(uint64_t));
  return file.append(bytes_of(std::array{Digest().add(file).value()}));
}

/// With no zero byte to end a header, the input is the file itself.
std::string with_header_size(std::string_view input) {
  const uint64_t size = input.find('\0');
  if (size == std::string_view::npos) return std::string(input);
  return std::string(bytes_of(std::array{size})) + std::string(input).erase(size, 1);
}

void require_printable(const Module& module) {
  const std::string text = print(module);
  require("a module reads back from its text", [&] { return print(parse(text, kOrigin)) == text; });
  require("a module can be drawn", [&] { return to_dot(module).ends_with("}\n"); });
}

void read_text_ir(std::string_view input) { require_printable(parse(input, kOrigin)); }

/// Tries the input as a whole file, for the sake of the envelope's own sizes, and then as the
/// FlatBuffer in a sound envelope.
std::string in_envelope(std::string_view input, FileKind kind) try {
  std::string file = with_checksum(std::string(input));
  unseal(file, kind, kOrigin);
  return file;
} catch (const Error&) {
  return seal({input});
}

void read_model_file(std::string_view input) {
  const Module module = read_model(in_envelope(input, FileKind::kModel), kOrigin);
  require_printable(module);
  require("a model reads back from its file",
          [&] { return print(read_model(write_model(module), kOrigin)) == print(module); });
}

/// The passes, fusion and the scheduler take on trust whatever the verifier lets through.
void lower_text_ir(std::string_view input) {
  Module module = parse(input, kOrigin);
  verify_model(module);
  const Target target = Target::parse(input.size() % 2 == 0 ? "cpu:x86-64-v3" : "cuda:sm_90");
  lower(module, {.target = target, .precision = target.default_precision()});
}

void read_onnx_file(std::string_view input) {
  const onnx::Imported imported =
      onnx::import_model(input, "/dev/null/model.onnx", {.names_batch = input.size() % 2 == 0});
  require("an imported model can be saved and exported", [&] {
    Module saved = read_model(write_model(imported.module), kOrigin);
    return !onnx::export_model(std::move(saved), imported.weights, {}).model.empty();
  });
}

void read_plan_file(std::string_view input) {
  const std::string file = in_envelope(input, FileKind::kPlan);
  load_plan(file, std::string(kOrigin));
  require("a plan can be described", [&] { return !describe_plan(file, kOrigin).empty(); });
}

void read_safetensors_file(std::string_view input) {
  const std::string file = with_header_size(input);
  runtime::Metadata metadata;
  const auto tensors = runtime::read_safetensors(file, kOrigin, &metadata);
  require("tensors read back from their file", [&] {
    const std::string again = runtime::write_safetensors(tensors, metadata);
    const auto copies = runtime::read_safetensors(again, kOrigin);
    return std::ranges::all_of(tensors, [&](const runtime::StoredTensor& tensor) {
      const runtime::StoredTensor* copy = find_tensor(copies, tensor.name);
      return copy && copy->shape == tensor.shape && copy->data == tensor.data;
    });
  });
}

/// As far as `lmrun train --resume` goes without data.
void read_checkpoint(std::string_view input) {
  const Checkpoint checkpoint(as_file(with_checksum(with_header_size(input))));
  const TrainFlags flags = flags_to_resume(checkpoint.setup().flags, {});
  Schedule schedule(model_to_resume(checkpoint.setup(), flags, kOrigin), flags.epochs);
  RunState state = checkpoint.state();
  LineChart chart;
  for (const EpochRecord& record : state.history) {
    const auto& [name, loss] = record.valid[0];
    schedule.observe(loss);
    chart.series[name].push_back({static_cast<double>(record.epoch), loss});
  }
  schedule.rate(state.step, /*fraction=*/0);
  state.total_effort();
  state.curve.add({.batches = 1});
  draw_svg({chart});
}

std::string decode_bytewise(std::string_view bytes) {
  TextDecoder decoder(kOrigin);
  std::string text;
  for (const char& byte : bytes) decoder.feed({&byte, 1}, text);
  decoder.finish(text);
  return text;
}

void read_text_file(std::string_view input) {
  const std::filesystem::path path = as_file(input);
  const std::string text = read_text(path);
  require("it does not matter where the bytes are cut",
          [&] { return input.starts_with("\x1F\x8B") || decode_bytewise(input) == text; });
  const size_t rules = input.size();
  const Tokenizer tokenizer{.unit = static_cast<Tokenizer::Unit>(rules % 2),
                            .keep_blank_lines = rules / 2 % 2 == 1,
                            .lowercase = rules / 4 % 2 == 1};
  const std::string folded = tokenizer.fold_case(text);
  const Tokens tokens = tokenizer.split(folded);
  require("a file's numbers stand for its tokens", [&] {
    const TokenizedFile file(path, tokenizer, std::nullopt);
    return std::ranges::equal(file.numbers(), tokens, {},
                              [&](uint32_t number) { return file.distinct().at(number); });
  });
  require("a text's vocabulary reads back from its file", [&] {
    const std::string saved = Vocabulary::of(tokens).to_text();
    return Vocabulary::parse(decode_text(saved, kOrigin), kOrigin).to_text() == saved;
  });
}

void read_vocabulary(std::string_view input) {
  const Vocabulary vocabulary = Vocabulary::parse(decode_text(input, kOrigin), kOrigin);
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    require("a token has one id", [&] { return vocabulary.id(vocabulary.token(id)) == id; });
  }
}

void read_table_file(std::string_view input) {
  const bool has_series = input.find("site") != std::string_view::npos;
  const Table table = read_table(as_file(input), {.names = {"y"},
                                                  .with_other_numbers = input.size() % 2 == 0,
                                                  .series = has_series ? "site" : "auto"});
  for (const Series& series : table.series) {
    require("time only rises", [&] {
      return std::ranges::adjacent_find(series.times, std::greater_equal()) == series.times.end();
    });
    for (int64_t row = 0; row < series.size(); ++row) {
      require("a row that a window may hold has a finite number in each column", [&] {
        return series.reach[row] == 0 || std::ranges::all_of(series.columns, [row](const auto& x) {
                 return std::isfinite(x.at(row));
               });
      });
    }
  }
}

void read_labelled_file(std::string_view input) {
  const std::filesystem::path path = as_file(input);
  read_texts(path, {});
  for (const LabelledText& example : read_labelled_texts(path)) {
    require("an example has a label of one line", [&] {
      return !example.label.empty() && example.label.find('\n') == std::string::npos;
    });
  }
}

}  // namespace

bool Reader::accepts(std::string_view input) const try {
  read(input);
  return true;
} catch (const Error&) {
  return false;
}

std::span<const Reader> readers() {
  static constexpr auto kReaders = std::to_array<Reader>({
      {"model", model_seeds, read_model_file},
      {"text_ir", text_ir_seeds, read_text_ir},
      {"lowering", text_ir_seeds, lower_text_ir},
      {"onnx", onnx_seeds, read_onnx_file},
      {"plan", plan_seeds, read_plan_file},
      {"safetensors", safetensors_seeds, read_safetensors_file},
      {"checkpoint", checkpoint_seeds, read_checkpoint},
      {"text", text_seeds, read_text_file},
      {"vocabulary", vocabulary_seeds, read_vocabulary},
      {"table", table_seeds, read_table_file},
      {"labelled_text", labelled_text_seeds, read_labelled_file},
  });
  return kReaders;
}

const Reader* find_reader(std::string_view name) {
  const auto found = std::ranges::find(readers(), name, &Reader::name);
  return found == readers().end() ? nullptr : &*found;
}

}  // namespace lmc::fuzz
