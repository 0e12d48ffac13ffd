// Enough of CUDA C++ to run the generated kernels on one CPU thread.
#include <stdlib.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
struct alignas(16) uint4 { unsigned x, y, z, w; };

inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T atomicAdd(T* at, T amount) { return (*at += amount) - amount; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return ((unsigned long long)high << 32 | low) >> by % 32;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return ((unsigned long long)high << 32 | low) << by % 32 >> 32;
}

// The lanes of a warp are fibres, which run in turn from one shuffle to the next.
static ucontext_t scheduler, fibres[32];
static unsigned offered[2][32], shuffles[32];
static bool finished[32];
static void (*body)();

inline unsigned __shfl_sync(unsigned, unsigned value, int from) {
  const unsigned lane = threadIdx.x % 32, round = shuffles[lane]++;
  offered[round % 2][lane] = value;
  swapcontext(&fibres[lane], &scheduler);
  if (shuffles[from & 31] <= round) abort();  // that lane did not take part
  return offered[round % 2][from & 31];
}

static void run_warp(unsigned first) {
  static char stacks[32][1 << 16];
  for (int lane = 0; lane < 32; lane++) {
    getcontext(&fibres[lane]);
    fibres[lane].uc_stack = {stacks[lane], 0, sizeof stacks[lane]};
    fibres[lane].uc_link = &scheduler;
    makecontext(&fibres[lane], [] { body(), finished[threadIdx.x % 32] = true; }, 0);
    finished[lane] = false, shuffles[lane] = 0;
  }
  for (bool busy = true; busy;) {
    busy = false;
    for (int lane = 0; lane < 32; lane++)
      if (!finished[lane]) {
        busy = true;
        threadIdx.x = first + lane;
        swapcontext(&scheduler, &fibres[lane]);
      }
  }
}

// Returns false if the arguments do not have the sizes of the kernel's parameters.
template <class... Parameters>
bool bind(void (*kernel)(Parameters...), const long* slots, const long* sizes, long count) {
  static void (*bound)(Parameters...);
  static const long* values;
  bound = kernel, values = slots;
  struct Call { Call(Parameters... p) { bound(p...); } };  // braces evaluate in order
  body = [] { const long* next = values; Call{*(Parameters*)next++...}; };
  return count == sizeof...(Parameters) && ((*sizes++ == sizeof(Parameters)) && ...);
}

#define LAUNCHER(kernel, shuffling)                                                              \
  extern "C" bool launch_##kernel(unsigned blocks, unsigned threads, const long* slots,          \
                                  const long* sizes, long count) {                               \
    if (!bind(kernel, slots, sizes, count)) return false;                                        \
    gridDim.x = blocks, blockDim.x = threads;                                                    \
    for (blockIdx.x = blocks; blockIdx.x--;) /* backwards, since no order is promised */         \
      for (unsigned thread = 0; thread < threads; thread += shuffling ? 32 : 1)                  \
        shuffling ? run_warp(thread) : (threadIdx.x = thread, body());                           \
    return true;                                                                                 \
  }
