// Enough of CUDA C++ to run the generated kernels on one CPU thread.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
struct alignas(16) uint4 { unsigned x, y, z, w; };

inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T atomicAdd(T* at, T amount) { return (*at += amount) - amount; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int2float_rn(int x) { return x; }
inline int __float2int_rz(float x) { return fabsf(x) < 0x1p31f ? (int)x : x > 0 ? ~0u >> 1 : 1 << 31; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return ((unsigned long long)high << 32 | low) >> by % 32;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return ((unsigned long long)high << 32 | low) << by % 32 >> 32;
}

// The threads of a block are fibres. Each runs until it has to wait for others.
static char* shared_memory;
static jmp_buf scheduler;
static struct Fibre {
  jmp_buf resume;
  bool started, finished;
  unsigned barriers, exchanges, offered[2];
} fibres[1024];
static unsigned at_barrier, barriers_passed, progress;
static void (*body)();

inline void pass_the_turn() {
  if (!_setjmp(fibres[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

inline void __syncthreads() {
  const unsigned number = fibres[threadIdx.x].barriers++;
  progress++;
  if (++at_barrier == blockDim.x) at_barrier = 0, barriers_passed++;
  while (barriers_passed == number) pass_the_turn();
}

// All 32 lanes must take part.
inline unsigned __shfl_sync(unsigned, unsigned value, int from) {
  Fibre *const warp = fibres + threadIdx.x / 32 * 32, &own = fibres[threadIdx.x];
  const unsigned round = own.exchanges++;
  own.offered[round % 2] = value, progress++;
  for (Fibre* lane = warp + 31; lane >= warp; lane--)
    while (lane->exchanges <= round) pass_the_turn();
  return warp[from & 31].offered[round % 2];
}

inline unsigned __shfl_xor_sync(unsigned lanes, unsigned value, int mask) {
  return __shfl_sync(lanes, value, threadIdx.x ^ mask);
}
inline void __syncwarp() { __shfl_sync(~0u, 0, 0); }

static void resume(Fibre& fibre) {
  static char stacks[1024][1 << 16];
  static ucontext_t context;
  if (_setjmp(scheduler)) return;
  if (fibre.started) _longjmp(fibre.resume, 1);
  fibre.started = true;
  if (!context.uc_stack.ss_sp) getcontext(&context);
  context.uc_stack = {stacks[threadIdx.x], 0, sizeof stacks[0]};
  makecontext(&context, [] {
    body(), fibres[threadIdx.x].finished = true, progress++;
    _longjmp(scheduler, 1);
  }, 0);
  setcontext(&context);
}

static void run_block() {
  at_barrier = barriers_passed = 0;
  for (Fibre* fibre = fibres; fibre < fibres + blockDim.x; fibre++)
    fibre->started = fibre->finished = fibre->barriers = fibre->exchanges = 0;
  for (bool busy = true; busy;) {
    const unsigned before = progress;
    busy = false;
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
      if (!fibres[threadIdx.x].finished) busy = true, resume(fibres[threadIdx.x]);
    if (busy && progress == before) abort();  // some wait for a thread that will never come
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

#define LAUNCHER(kernel, cooperates)                                                       \
  extern "C" bool launch_##kernel(unsigned blocks, unsigned threads, char* shared,         \
                                  const long* slots, const long* sizes, long count) {      \
    if (!bind(kernel, slots, sizes, count)) return false;                                  \
    gridDim.x = blocks, blockDim.x = threads, shared_memory = shared;                      \
    for (blockIdx.x = blocks; blockIdx.x--;) /* backwards, since no order is promised */   \
      if (cooperates) run_block();                                                         \
      else for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) body();             \
    return true;                                                                           \
  }
