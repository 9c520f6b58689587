// Enough of CUDA for lmc's fused and local kernels to run on a CPU. Each thread of a block is a
// coroutine. A warp runs as far as it can before the next one starts, and odd blocks take their warps
// and lanes from the end, so that a missing barrier shows.
#include <setjmp.h>
#include <ucontext.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __builtin_assume(...)
#define __shared__ thread_local
#define asm(...)

using std::fma;

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

namespace {

constexpr int kMostThreads = 1024;
constexpr int kStackBytes = 1 << 20;

struct Coordinate {
  unsigned x;
} threadIdx, blockIdx;

struct Barrier {
  int waiting, sum, last_sum;
  long long round;
} block_barriers[16], warp_barriers[kMostThreads / 32];

jmp_buf scheduler, threads[kMostThreads];
bool has_ended[kMostThreads];
long long events;
int block_threads, threads_made;
void (*running)(void**);
void** running_arguments;

void pause_thread() {
  if (!_setjmp(threads[threadIdx.x])) _longjmp(scheduler, 1);
}

int wait_at(Barrier& barrier, int count, int term = 0) {
  ++events;
  barrier.sum += term;
  const long long round = barrier.round;
  if (++barrier.waiting == count) barrier = {0, 0, barrier.sum, round + 1};
  while (barrier.round == round) pause_thread();
  return barrier.last_sum;
}

void run_thread() {
  while (true) {
    pause_thread();
    running(running_arguments);
    has_ended[threadIdx.x] = true;
    ++events;
  }
}

void make_thread() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {malloc(kStackBytes), 0, kStackBytes};
  makecontext(&context, run_thread, 0);
  threadIdx.x = threads_made++;
  if (!_setjmp(scheduler)) setcontext(&context);
}

void resume(int thread) {
  threadIdx.x = thread;
  if (!has_ended[thread] && !_setjmp(scheduler)) _longjmp(threads[thread], 1);
}

template <class Step>
void until_stuck(Step step) {
  for (long long before = -1; before != events;) {
    before = events;
    step();
  }
}

template <class T>
T* all_lanes(T own) {
  static T words[kMostThreads][2], seen[kMostThreads][32];
  const int first = threadIdx.x / 32 * 32;
  const int side = warp_barriers[first / 32].round % 2;
  words[threadIdx.x][side] = own;
  wait_at(warp_barriers[first / 32], 32);
  for (int lane = 0; lane < 32; ++lane) seen[threadIdx.x][lane] = words[first + lane][side];
  return seen[threadIdx.x];
}

}  // namespace

thread_local uint4 shared[16 << 10];

// False if some threads wait for ever.
extern "C" bool run_block(void (*kernel)(void**), void** arguments, long block, int count) {
  while (threads_made < count) make_thread();
  running = kernel;
  running_arguments = arguments;
  blockIdx.x = block;
  block_threads = count;
  memset(has_ended, 0, sizeof has_ended);
  memset(shared, 0xFF, sizeof shared);
  until_stuck([&] {
    for (int first = 0; first < count; first += 32) {
      until_stuck([&] {
        for (int i = first; i < first + 32; ++i) resume(block % 2 == 0 ? i : count - 1 - i);
      });
    }
  });
  return !memchr(has_ended, 0, count);
}

inline void __syncwarp() { wait_at(warp_barriers[threadIdx.x / 32], 32); }
inline void __barrier_sync_count(int barrier, int count) { wait_at(block_barriers[barrier], count); }
inline int __syncthreads_count(bool is_so) { return wait_at(block_barriers[0], block_threads, is_so); }
inline bool __syncthreads_or(bool is_so) { return __syncthreads_count(is_so) > 0; }
inline void __syncthreads() { __syncthreads_count(false); }

template <class T>
T __shfl_xor_sync(unsigned, T own, int distance) {
  return all_lanes(own)[threadIdx.x % 32 ^ distance];
}

inline unsigned __ballot_sync(unsigned, bool is_so) {
  const bool* votes = all_lanes(is_so);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= unsigned(votes[lane]) << lane;
  return bits;
}

#define __popc __builtin_popcount
#define __ldcs(from) (*(from))
#define __stcs(to, value) (*(to) = (value))
#define __float_as_uint bit_cast<unsigned>
#define __uint_as_float bit_cast<float>
#define __cvta_generic_to_global reinterpret_cast<unsigned long long>
#define __cvta_global_to_generic reinterpret_cast<void*>
#define atomicCAS __sync_val_compare_and_swap

inline int min(int a, int b) { return a < b ? a : b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
