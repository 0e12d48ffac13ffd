"""The CUDA kernels that serve every program: packing, and counts of bits."""

SOURCE = """\
typedef unsigned int u32;
typedef long long i64;
typedef unsigned char u8;

__device__ __forceinline__ i64 thread_number() {
  return (i64)blockIdx.x * blockDim.x + threadIdx.x;
}

// Cells are (outer, length, inner), words are (planes, outer, length / 32, inner), and a thread
// converts one word of each plane. A Run is the cells of that word; `fours` has four in each entry.
struct Run {
  u8* first;
  int count;
  bool whole;  // 32 adjacent, aligned cells
  __device__ Run(u8* cells, i64 word, i64 length, i64 inner) {
    const i64 per_line = (length + 31) / 32, line = word / inner, start = line % per_line * 32;
    first = cells + (line / per_line * length + start) * inner + word % inner;
    count = length - start < 32 ? length - start : 32;
    whole = inner == 1 && count == 32 && (unsigned long long)first % 16 == 0;
  }
};

extern "C" __global__ void pack(
    u8* cells, u32* words, i64 total, i64 length, i64 inner, i64 planes) {
  const i64 word = thread_number();
  if (word >= total) return;
  const Run run(cells, word, length, inner);
  u32 fours[8] = {};
  if (run.whole) {
    const uint4 a = ((uint4*)run.first)[0], b = ((uint4*)run.first)[1];
    fours[0] = a.x, fours[1] = a.y, fours[2] = a.z, fours[3] = a.w;
    fours[4] = b.x, fours[5] = b.y, fours[6] = b.z, fours[7] = b.w;
  } else {
#pragma unroll
    for (int i = 0; i < 32; i++)
      if (i < run.count) fours[i / 4] |= (u32)run.first[i * inner] << i % 4 * 8;
  }
  for (int plane = 0; plane < planes; plane++) {
    u32 bits = 0;
#pragma unroll
    for (int i = 0; i < 8; i++)  // the product gathers the lowest bits of four bytes
      bits |= (fours[i] >> plane & 0x01010101u) * 0x10204080u >> 28 << 4 * i;
    words[plane * total + word] = bits;
  }
}

extern "C" __global__ void unpack(
    u8* cells, u32* words, i64 total, i64 length, i64 inner, i64 planes) {
  const i64 word = thread_number();
  if (word >= total) return;
  const Run run(cells, word, length, inner);
  u32 fours[8] = {};
  for (int plane = 0; plane < planes; plane++) {
    const u32 bits = words[plane * total + word];
#pragma unroll
    for (int i = 0; i < 8; i++)  // the product spreads four bits over four bytes
      fours[i] |= ((bits >> 4 * i & 15) * 0x00204081u & 0x01010101u) << plane;
  }
  if (run.whole) {
    ((uint4*)run.first)[0] = make_uint4(fours[0], fours[1], fours[2], fours[3]);
    ((uint4*)run.first)[1] = make_uint4(fours[4], fours[5], fours[6], fours[7]);
  } else {
#pragma unroll
    for (int i = 0; i < 32; i++)
      if (i < run.count) run.first[i * inner] = fours[i / 4] >> i % 4 * 8;
  }
}

// A thread counts the bits that one column of words shares with eight others, at or after it.
extern "C" __global__ void gram(const u32* __restrict__ words, int* products, i64 rows, i64 size) {
  const i64 first = thread_number() / size * 8, column = thread_number() % size;
  if (first >= size || column >= first + 8) return;
  int counts[8] = {};
  for (const u32* row = words; row < words + rows * size; row += size)
#pragma unroll
    for (int i = 0; i < 8; i++) counts[i] += __popc(row[column] & row[min(first + i, size - 1)]);
#pragma unroll
  for (int i = 0; i < 8; i++)
    if (first + i < size) products[(first + i) * size + column] = counts[i];
}
"""

COUNT_BITS = """\
typedef unsigned int u32;
typedef long long i64;

// `team` threads share each row of a matrix of words. A team is whole warps, or divides one.
extern "C" __global__ void count_bits(
    const u32* __restrict__ words, unsigned long long* counts, i64 rows, i64 width, i64 team) {
  const i64 thread = (i64)blockIdx.x * blockDim.x + threadIdx.x, row = thread / team;
  u32 count = 0;
  if (row < rows)
    for (i64 i = thread % team; i < width; i += team) count += __popc(words[row * width + i]);
  const int lanes = team < 32 ? team : 32;
  for (int apart = lanes / 2; apart; apart /= 2) count += __shfl_xor_sync(~0u, count, apart);
  if (count && threadIdx.x % lanes == 0) atomicAdd(counts + row, (unsigned long long)count);
}
"""
