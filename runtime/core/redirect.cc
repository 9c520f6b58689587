#include "runtime/core/redirect.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <variant>

#include "runtime/core/dtype.h"
#include "schema/limits.h"
#include "support/error.h"

namespace lmc::runtime {
namespace {

/// Past this, the offsets within a library's kernel may overflow.
constexpr int64_t kMaxPitch = 1 << 21;

/// The same elements, with each run of axes that walks memory as one would merged.
Placement merged(const Placement& place) {
  Placement result{place.tensor, place.start};
  for (int axis = 0; axis < place.rank; ++axis) {
    const int64_t extent = place.extents[axis];
    const int64_t stride = place.strides[axis];
    if (result.rank == 0 || result.strides[result.rank - 1] != stride * extent) {
      result.extents[result.rank++] = 1;
    }
    result.extents[result.rank - 1] *= extent;
    result.strides[result.rank - 1] = stride;
  }
  return result;
}

/// Whether rows are contiguous, and start at multiples of `alignment` bytes.
bool has_rows(const Placement& place, int64_t alignment) {
  if (place.rank == 0 || alignment == 0) return true;
  const auto is_aligned = [&](int64_t stride) {
    return stride * size_of(place.tensor->dtype) % alignment == 0;
  };
  return place.strides[place.rank - 1] == 1 && place.start % alignment == 0 &&
         std::all_of(place.strides.begin(), place.strides.begin() + place.rank - 1, is_aligned);
}

/// `count` elements, which lie `distance` apart.
struct Walk {
  int64_t distance;
  int64_t count;
};

/// Turns distances in the dense tensor into distances in a view. False if they are not constant
/// there, which is when the walks together run over the end of an axis.
bool follow(const Placement& view, int64_t& start, std::span<Walk> walks) {
  const Placement place = merged(view);
  std::array<int64_t, LMC_MAX_RANK> low{};
  std::array<int64_t, LMC_MAX_RANK> high{};
  const auto convert = [&](int64_t distance, int64_t fewest, int64_t most) {
    int64_t converted = 0;
    for (int axis = place.rank; axis-- > 0; distance /= place.extents[axis]) {
      const int64_t digit = axis == 0 ? distance : distance % place.extents[axis];
      low[axis] += std::min(digit * fewest, digit * most);
      high[axis] += std::max(digit * fewest, digit * most);
      converted += digit * place.strides[axis];
    }
    return converted;
  };
  start = convert(start, 1, 1);
  for (Walk& walk : walks) walk.distance = convert(walk.distance, 0, walk.count - 1);
  for (int axis = 1; axis < place.rank; ++axis) {
    if (low[axis] < 0 || high[axis] >= place.extents[axis]) return false;
  }
  return true;
}

/// Moves a kernel's argument from a tensor's dense strides to those of its view.
void use_view_strides(View& argument, const Placement& place) {
  const std::optional<Binding>& binding = place.tensor->binding;
  if (binding && argument.buffer == binding->strides.buffer) {
    argument.offset += place.rank * int64_t{sizeof(int64_t)};
  }
}

class Redirector {
 public:
  Redirector(const Plan& plan, std::span<const Placement> placements) : plan_(plan) {
    for (const Placement& place : placements) direct_[place.tensor->buffer] = &place;
  }

  Redirected redirect(const Entry& entry) {
    Redirected result{.copies_in = {entry.name}, .copies_out = {entry.name}};
    while (true) {
      result.main = entry;
      redirect(result.main.commands);
      if (refused_.empty()) return result;
      for (const Placement* place : std::exchange(refused_, {})) {
        direct_.erase(place->tensor->buffer);
        add_copy(*place, entry.inputs, &Binding::copy_in, result.copies_in);
        add_copy(*place, entry.outputs, &Binding::copy_out, result.copies_out);
      }
    }
  }

 private:
  void redirect(std::vector<Command>& commands) {
    for (Command& command : commands) {
      std::visit([this](auto& action) { redirect(action); }, command.action);
    }
  }

  void redirect(Loop& loop) {
    loop_counts_.push_back(loop.count);
    redirect(loop.body);
    loop_counts_.pop_back();
  }

  void redirect(Launch& launch) {
    std::vector<Launch> variants = std::exchange(launch.variants, {});
    const bool is_dense = std::ranges::all_of(launch.arguments, [this](const View& argument) {
      return place_of(argument) == nullptr || is_like_own(*place_of(argument));
    });
    const auto variant =
        std::ranges::find_if(variants, [this](const Launch& each) { return suits(each); });
    if (is_dense || variant == variants.end()) return redirect_dense(launch.arguments);
    launch = std::move(*variant);
    for (View& argument : launch.arguments) {
      move(argument, {});
      for (const auto& [buffer, place] : direct_) use_view_strides(argument, *place);
    }
  }

  void redirect(Product& product) {
    for (Matrix* matrix : {&product.a, &product.b, &product.c}) {
      if (place_of(matrix->view) == nullptr) continue;
      redirect(*matrix, product.batch, /*may_transpose=*/matrix != &product.c);
      // To choose an algorithm, a device would run them all on the caller's memory.
      product.algorithm = std::max(product.algorithm, 1U);
    }
  }

  void redirect(Matrix& matrix, int64_t batch, bool may_transpose) {
    const std::vector<Walk> walks =
        move(matrix.view,
             {{matrix.pitch, matrix.rows}, {1, matrix.columns}, {matrix.batch_stride, batch}});
    matrix.batch_stride = walks[2].distance;
    if (matrix.batch_stride < 0) refused_.insert(place_of(matrix.view));
    const auto try_as_rows = [&](Walk rows, Walk columns) {
      const int64_t pitch = rows.count == 1 ? columns.count : rows.distance;
      if ((columns.count > 1 && columns.distance != 1) || pitch < columns.count ||
          pitch > std::max({matrix.pitch, columns.count, kMaxPitch})) {
        return false;
      }
      matrix.rows = rows.count;
      matrix.columns = columns.count;
      matrix.pitch = pitch;
      return true;
    };
    if (try_as_rows(walks[0], walks[1])) return;
    matrix.transposed = !matrix.transposed;
    if (!may_transpose || !try_as_rows(walks[1], walks[0])) refused_.insert(place_of(matrix.view));
  }

  void redirect(CudnnForward& call) {
    for (View* view : {&call.x, &call.y}) redirect_dense({view, 1});
    for (auto* views : {&call.initial, &call.weights, &call.final}) redirect_dense(*views);
  }

  void redirect(CudnnBackward& call) {
    for (View* view : {&call.x, &call.y, &call.dy, &call.dx}) redirect_dense({view, 1});
    for (auto* views : {&call.initial, &call.dfinal, &call.dinitial, &call.dweights}) {
      redirect_dense(*views);
    }
  }

  void redirect(Convolution& call) {
    for (View* view : {&call.input, &call.weight, &call.output}) redirect_dense({view, 1});
  }

  void redirect(Collective& collective) {
    for (Transfer& transfer : collective.transfers) {
      for (View* view : {&transfer.source, &transfer.target}) redirect_dense({view, 1});
    }
  }

  /// For code that was made for the tensors' own buffers.
  void redirect_dense(std::span<View> views) {
    for (View& view : views) {
      const Placement* place = place_of(view);
      if (place != nullptr && !is_like_own(*place)) refused_.insert(place);
      move(view, {});
    }
  }

  /// Moves an address in a bound tensor to its view. Returns the walks as they are there.
  std::vector<Walk> move(View& view, std::vector<Walk> walks) {
    const Placement* place = place_of(view);
    if (place == nullptr) return walks;
    const int64_t size = size_of(place->tensor->dtype);
    const size_t own_walks = walks.size();
    for (size_t depth = 0; depth < view.loop_strides.size(); ++depth) {
      walks.push_back({view.loop_strides[depth] / size, loop_counts_[depth]});
    }
    int64_t start = (view.offset - place->tensor->range.offset) / size;
    if (!follow(*place, start, walks)) refused_.insert(place);
    view.offset = place->start + start * size;
    for (size_t depth = 0; depth < view.loop_strides.size(); ++depth) {
      view.loop_strides[depth] = walks[own_walks + depth].distance * size;
    }
    walks.resize(own_walks);
    return walks;
  }

  void add_copy(const Placement& place, const std::vector<uint32_t>& tensors,
                std::vector<Command> Binding::*direction, Entry& copies) const {
    const Tensor& tensor = *place.tensor;
    if (std::ranges::count(tensors, &tensor - plan_.tensors.data()) == 0) return;
    if (!tensor.binding || (*tensor.binding.*direction).empty()) {
      throw Error("the plan was compiled for dense views alone, and that of {} is not one",
                  tensor.name);
    }
    for (Command command : *tensor.binding.*direction) {
      for (View& argument : std::get<Launch>(command.action).arguments) {
        if (argument.buffer == tensor.binding->stand_in) argument.offset = place.start;
        use_view_strides(argument, place);
      }
      copies.commands.push_back(std::move(command));
    }
  }

  /// A variant also goes through the strides of the tensors that stay in their own buffers.
  bool suits(const Launch& variant) const {
    return std::ranges::all_of(plan_.tensors, [&](const Tensor& tensor) {
      const auto argument = std::ranges::find(variant.arguments, tensor.buffer, &View::buffer);
      if (!tensor.binding || argument == variant.arguments.end()) return true;
      const Placement* bound = place_of(*argument);
      return has_rows(bound != nullptr ? *bound : Placement::own(tensor), variant.row_alignment);
    });
  }

  bool is_like_own(const Placement& place) const {
    const Placement flat = merged(place);
    return flat.rank <= 1 &&
           has_rows(flat, plan_.device == DeviceKind::kCuda ? kGpuVectorBytes : 1);
  }

  const Placement* place_of(const View& view) const {
    const auto found = direct_.find(view.buffer);
    return found != direct_.end() ? found->second : nullptr;
  }

  const Plan& plan_;
  std::map<uint32_t, const Placement*> direct_;  ///< by buffer: the views that commands will use
  std::set<const Placement*> refused_;           ///< those that some command cannot take
  std::vector<int64_t> loop_counts_;
};

}  // namespace

Placement Placement::own(const Tensor& tensor) {
  lmc_view view{};
  int64_t stride = size_of(tensor.dtype);
  for (size_t axis = tensor.shape.size(); axis-- > 0; stride *= tensor.shape[axis]) {
    view.byte_strides[axis] = stride;
  }
  return of(tensor, view, tensor.range.offset);
}

Placement Placement::of(const Tensor& tensor, const lmc_view& view, int64_t start) {
  Placement place{&tensor, start};
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.shape[axis] == 1) continue;
    place.extents[place.rank] = tensor.shape[axis];
    place.strides[place.rank++] = view.byte_strides[axis] / size_of(tensor.dtype);
  }
  return place;
}

Redirected redirect(const Plan& plan, const Entry& entry, std::span<const Placement> placements) {
  return Redirector(plan, placements).redirect(entry);
}

}  // namespace lmc::runtime
