/* The lmc runtime: loads a compiled plan and runs it.
 *
 * Every fallible call returns a status: null for success, else an object that the caller destroys.
 * Destroy functions accept null. Strings and descriptions that a plan returns live as long as it.
 * One thread at a time may use an instance or change a state. Any number may share what they only
 * pass as const. */
#ifndef LMC_RUNTIME_H_
#define LMC_RUNTIME_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LMC_MAX_RANK 8

typedef struct lmc_status lmc_status;
typedef struct lmc_plan lmc_plan;
typedef struct lmc_instance lmc_instance;
typedef struct lmc_function lmc_function;
typedef struct lmc_state lmc_state;
typedef struct lmc_tokenizer lmc_tokenizer;

typedef enum lmc_dtype {
  LMC_BOOL,
  LMC_I32,
  LMC_I64,
  LMC_BF16,
  LMC_F32,
  LMC_F64,
  LMC_F16
} lmc_dtype;
typedef enum lmc_memory { LMC_HOST, LMC_DEVICE } lmc_memory;
typedef enum lmc_role { LMC_PARAMETER, LMC_STATE, LMC_INPUT, LMC_OUTPUT } lmc_role;

/* The caller's memory, seen as a tensor. `data` is the element whose indices are all 0. Strides may
 * be negative or 0. */
typedef struct lmc_view {
  const void* data;
  lmc_memory memory;
  lmc_dtype dtype;
  int32_t rank;
  int64_t shape[LMC_MAX_RANK];
  int64_t byte_strides[LMC_MAX_RANK];
  /* The block of memory that the view lies in, or null. A view that leaves it is refused. */
  const void* allocation;
  size_t allocation_bytes;
} lmc_view;

typedef struct lmc_tensor_info {
  const char* name;
  lmc_role role;
  lmc_dtype dtype;
  int32_t rank;
  int64_t shape[LMC_MAX_RANK];
  int64_t bytes;
} lmc_tensor_info;

typedef struct lmc_options {
  size_t size;     /* sizeof(lmc_options), so that later versions can add fields */
  int32_t threads; /* CPU threads; 0 for as many as the process may use */
  int32_t gpu;     /* the GPU's ordinal */
} lmc_options;

typedef struct lmc_gpu_info {
  char name[256];
  int32_t architecture; /* 90 for sm_90 */
  int32_t multiprocessors;
  int64_t memory_bytes;
} lmc_gpu_info;

const char* lmc_version(void); /* "0.1.0" */

const char* lmc_status_message(const lmc_status* status);
void lmc_status_destroy(lmc_status* status);

/* Fails, with the reason, if that GPU cannot be used. */
lmc_status* lmc_gpu_query(int32_t gpu, lmc_gpu_info* info);
/* The most thread blocks in a cluster, each with all the shared memory that a block can have; 1 on
 * a GPU without clusters. On any other it needs the GPU's context for a moment. */
lmc_status* lmc_gpu_largest_cluster(int32_t gpu, int32_t* blocks);

/* A plan holds native code: load only plans that you would trust as a shared library. */
lmc_status* lmc_plan_load(const char* path, lmc_plan** plan);
/* Copies the bytes. `name` stands for the plan in messages. */
lmc_status* lmc_plan_load_memory(const void* bytes, size_t size, const char* name, lmc_plan** plan);
void lmc_plan_destroy(lmc_plan* plan);

const char* lmc_plan_device(const lmc_plan* plan); /* "cpu" or "cuda" */
/* "f64", "f32", "tf32", "bf16", "f16" or "int8" */
const char* lmc_plan_precision(const lmc_plan* plan);
int64_t lmc_plan_arena_bytes(const lmc_plan* plan);
const char* lmc_plan_property(const lmc_plan* plan, const char* key); /* null if absent */
int64_t lmc_plan_dimension(const lmc_plan* plan, const char* name);   /* -1 if absent */
/* The dimensions that each call of a stateless plan gives, sorted by name; null past the end.
 * lmc_plan_dimension gives their bounds, and tensors are described at those. */
const char* lmc_plan_bounded_dimension(const lmc_plan* plan, size_t index);
size_t lmc_plan_entry_count(const lmc_plan* plan);
const char* lmc_plan_entry_name(const lmc_plan* plan, size_t index); /* null past the end */
/* What an entry point takes and gives, in the model's order; null past the end. */
const lmc_tensor_info* lmc_plan_entry_input(const lmc_plan* plan, const char* entry, size_t index);
const lmc_tensor_info* lmc_plan_entry_output(const lmc_plan* plan, const char* entry, size_t index);
size_t lmc_plan_tensor_count(const lmc_plan* plan);
const lmc_tensor_info* lmc_plan_tensor(const lmc_plan* plan, size_t index); /* null past the end */
const lmc_tensor_info* lmc_plan_find_tensor(const lmc_plan* plan, const char* name); /* or null */
/* The model file, weights file and vocab.txt that the plan carries; null where it has none. */
const void* lmc_plan_model(const lmc_plan* plan, size_t* size);
const void* lmc_plan_weights(const lmc_plan* plan, size_t* size);
const char* lmc_plan_vocabulary(const lmc_plan* plan, size_t* size);

/* Allocates the arena. Parameters are the plan's weights if it carries any, else as after
 * lmc_initialize with seed 1. `options` may be null. The instance borrows the plan. */
lmc_status* lmc_instance_create(const lmc_plan* plan, const lmc_options* options,
                                lmc_instance** instance);
/* The same, but it uses the very weights of `source`, on its GPU, and has only state and scratch of
 * its own. While two or more instances share weights, whatever would change them is refused. They
 * may be destroyed in any order. This call counts as a use of `source`. */
lmc_status* lmc_instance_create_sharing(lmc_instance* source, const lmc_options* options,
                                        lmc_instance** instance);
void lmc_instance_destroy(lmc_instance* instance);
/* "NVIDIA H100 80GB HBM3", or the processor's name and the thread count. */
const char* lmc_instance_device_name(const lmc_instance* instance);

/* Enqueues all later work on the caller's CUstream or cudaStream_t, after the work so far. Null is
 * CUDA's default stream. The stream must last until the instance leaves it or is destroyed. */
lmc_status* lmc_set_stream(lmc_instance* instance, void* stream);
#define LMC_OWN_STREAM ((void*)(intptr_t)-1) /* as at the start, and the only one on a CPU */

/* Draws every parameter afresh and resets all state. */
lmc_status* lmc_initialize(lmc_instance* instance, uint64_t seed);
/* Sets the state tensors whose names start with `prefix` back to their first values. A prefix
 * other than "" must match some. */
lmc_status* lmc_reset_state(lmc_instance* instance, const char* prefix);

/* Safetensors with exactly the plan's parameters, in any float type. They may be tied, or have a
 * wrapper's prefix, as PyTorch saves them. On failure none changes. */
lmc_status* lmc_load_weights(lmc_instance* instance, const char* path);
lmc_status* lmc_load_weights_memory(lmc_instance* instance, const void* bytes, size_t size,
                                    const char* name);
/* Waits, then replaces the file in one step. */
lmc_status* lmc_save_weights(lmc_instance* instance, const char* path);

/* Describes the memory of a DLTensor, of any version of DLPack, which the caller goes on owning.
 * A DLTensor has no read-only flag: to bind a tensor that has one, use lmc_bind_dlpack. */
lmc_status* lmc_view_from_dlpack(const void* dl_tensor, lmc_view* view);

/* Copies into a tensor, after all work enqueued so far. The shape must match. Floats convert to
 * the tensor's float type, and integers to its integer type. The view is free on return. */
lmc_status* lmc_write(lmc_instance* instance, const char* tensor, const lmc_view* source);
/* From now on, entry points read or write an input or output in the caller's memory, which must
 * last until their work is done. Shape and type must match. A null view ends the binding; until
 * then the tensor cannot be given to lmc_write or lmc_read. lmc_run refuses an output that overlaps
 * another tensor, unless it is the same view as an input that it can replace in place. */
lmc_status* lmc_bind(lmc_instance* instance, const char* tensor, const lmc_view* view);
/* The same for a DLManagedTensorVersioned of DLPack 1, which the caller goes on owning. One that is
 * marked read-only serves as an input, and is refused for a tensor that an entry point writes. */
lmc_status* lmc_bind_dlpack(lmc_instance* instance, const char* tensor, const void* managed_tensor);
/* Enqueues one call of an entry point. The next call that waits reports any fault inside it.
 * If the values of inputs decide a shape, it first waits to check them against the plan's. */
lmc_status* lmc_run(lmc_instance* instance, const char* entry);
/* Waits, then copies the tensor out, dense and in its own type. `size` is its size in bytes. */
lmc_status* lmc_read(lmc_instance* instance, const char* tensor, void* data, size_t size);
/* The same for `count` elements of any type, converted to double. */
lmc_status* lmc_read_f64(lmc_instance* instance, const char* tensor, double* data, size_t count);
/* Waits for all enqueued work. */
lmc_status* lmc_wait(lmc_instance* instance);

/* Waits, then copies the state tensors whose names start with `prefix` to the host. The copy
 * borrows nothing, and fits any instance that has those tensors. */
lmc_status* lmc_state_create(lmc_instance* instance, const char* prefix, lmc_state** state);
/* An independent copy. */
lmc_status* lmc_state_fork(const lmc_state* state, lmc_state** copy);
void lmc_state_destroy(lmc_state* state);
/* Copy those tensors from the instance again, after waiting, or back to it. Neither allocates. */
lmc_status* lmc_state_save(lmc_state* state, lmc_instance* instance);
lmc_status* lmc_state_restore(const lmc_state* state, lmc_instance* instance);
/* As safetensors. The file is replaced in one step. */
lmc_status* lmc_state_write_file(const lmc_state* state, const char* path);
lmc_status* lmc_state_read_file(const char* path, lmc_state** state);

/* A stateless plan, from `lmc compile --stateless`, has no instance. A function holds its loaded
 * kernels, and each call works on memory that the caller owns. Any number of threads and streams
 * may use one function at once. `options` may be null. The function borrows the plan. */
lmc_status* lmc_function_create(const lmc_plan* plan, const lmc_options* options,
                                lmc_function** function);
void lmc_function_destroy(lmc_function* function);

typedef struct lmc_call_sizes {
  int64_t saved_bytes;
  int64_t forward_workspace_bytes;
  int64_t backward_workspace_bytes;
} lmc_call_sizes;

/* All memory is the device's, and may hold anything at first. It must last until the work is done.
 */
typedef struct lmc_call {
  size_t size; /* sizeof(lmc_call), so that later versions can add fields */
  /* A value for each bounded dimension, from 1 to its bound; the same in both calls. */
  const int64_t* dimensions;
  size_t dimension_count;
  /* The entry point's inputs, then its outputs: dense for those values, and at multiples of 16
   * bytes. Only inputs may overlap. */
  const void* const* tensors;
  size_t tensor_count;
  /* At multiples of 256 bytes on a GPU, and of 16 on a CPU. */
  void* saved; /* the forward call fills it, and any number of backward calls read it */
  void* workspace;
  void* stream; /* a CUstream or cudaStream_t, which may be capturing; null on a CPU */
} lmc_call;

lmc_status* lmc_function_sizes(lmc_function* function, const int64_t* dimensions,
                               size_t dimension_count, lmc_call_sizes* sizes);
/* Enqueue the plan's first entry point, or its second. On a CPU they run it, and report its fault.
 */
lmc_status* lmc_function_forward(lmc_function* function, const lmc_call* call);
lmc_status* lmc_function_backward(lmc_function* function, const lmc_call* call);
/* Reports a fault of an earlier call. Unless `wait` is 0, it first waits for the calls so far,
 * except those that were captured. */
lmc_status* lmc_function_check(lmc_function* function, int32_t wait);

/* Reads text as the plan's model was trained to. It borrows nothing. */
lmc_status* lmc_tokenizer_create(const lmc_plan* plan, lmc_tokenizer** tokenizer);
void lmc_tokenizer_destroy(lmc_tokenizer* tokenizer);
int32_t lmc_tokenizer_size(const lmc_tokenizer* tokenizer);
const char* lmc_tokenizer_token(const lmc_tokenizer* tokenizer, int32_t id); /* null if absent */
int32_t lmc_tokenizer_id(const lmc_tokenizer* tokenizer, const char* token); /* -1 if absent */
/* UTF-8 to ids, and back. A line end is <eos>, and a token outside the vocabulary is <unk>. The
 * last argument gets the size of the result, for text with its closing 0, even if it does not fit
 * in `room`. To learn only that, give null and a room of 0. */
lmc_status* lmc_encode(const lmc_tokenizer* tokenizer, const char* text, size_t bytes, int32_t* ids,
                       size_t room, size_t* count);
lmc_status* lmc_decode(const lmc_tokenizer* tokenizer, const int32_t* ids, size_t count, char* text,
                       size_t room, size_t* bytes);

/* Receives one command's label and its mean time. */
typedef void (*lmc_profile_callback)(void* context, const char* label, double microseconds);
/* Calls an entry point `repeats` times, one command after another, and reports each command. */
lmc_status* lmc_profile(lmc_instance* instance, const char* entry, int32_t repeats,
                        lmc_profile_callback report, void* context);

#ifdef __cplusplus
}
#endif

#endif /* LMC_RUNTIME_H_ */
