// Count every slot's hits, as a product of two matrices of bits.
//
//   for slot in slots:                      # its conditions are a prefix, and then a last one
//       for s in scenarios:                 # planes [scenarios][conditions][paths], a bit each
//           if s puts out nothing that the slot needs:
//               hits = popcount(AND of planes[s][c] for c in prefix, AND planes[s][last])
//               counts[slot] += weight[s] * hits, hits
//
// A block takes a tile of prefixes by last conditions, so that each plane it loads serves many
// slots, and its warps share out the paths. It also counts each prefix alone, for fold.cu.
// Where the tiles are few, several blocks share one tile's scenarios and paths, and add up.

#include "common/plan.cuh"
#include "price/members.cuh"

constexpr u32 TILE_ROWS = 16, TILE_COLUMNS = 32, ALONE = TILE_COLUMNS;

// The host reads this layout. A row is a prefix, and a column is a last condition.
struct Tile {
    u32 prefixes[16];
    u32 first_slots[16];   // the number that column 0 would have
    u8 first_columns[16];  // the columns before it do not follow the prefix, and are no slots
    u8 lasts[32];
    u32 columns;
    u32 prefix_size;
    u32 first_prefix;  // its number in `prefix_hits`
    u32 is_first;      // of the tiles that have these prefixes
};

typedef u32 Sums[TILE_ROWS][TILE_COLUMNS + 1];

// One scenario's planes, as a tile sees them.
struct TilePlanes {
    const Tile& tile;
    const uint4* planes;
    u32 quads;
    u32 warp, warps;  // among all the blocks that share these planes

    __device__ __forceinline__ uint4 prefix(u32 row, u32 quad) const {
        uint4 bits = make_uint4(ALL_LANES, ALL_LANES, ALL_LANES, ALL_LANES);
#pragma unroll
        for (u32 place = 0; place < 3; ++place) {
            const u32 first = member_at(tile.prefixes[row], place) * quads;
            if (place < tile.prefix_size) bits = both(bits, planes[first + quad]);
        }
        return bits;
    }

    __device__ __forceinline__ uint4 last(u32 column, u32 quad) const {
        return planes[tile.lasts[column] * quads + quad];
    }
};

// A lane has the hits of two rows, eight apart, by two neighbouring columns of each group of eight.
struct LaneHits {
    u32 groups[TILE_COLUMNS / 8][4], alone[4];
};

#if __CUDA_ARCH__ >= 800 && __CUDA_ARCH__ < 1000

// Multiply 16 rows by 8 columns over 512 paths. Four neighbouring lanes hold a quad each.
__device__ __forceinline__ void multiply(u32 (&hits)[4], uint4 upper, uint4 lower, uint4 last) {
    const auto half = [&](u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
        asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+r"(hits[0]), "+r"(hits[1]), "+r"(hits[2]), "+r"(hits[3])
            : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
    };
    half(upper.x, lower.x, upper.y, lower.y, last.x, last.y);
    half(upper.z, lower.z, upper.w, lower.w, last.z, last.w);
}

// Ampere's and Hopper's tensor cores multiply bits. Blackwell's do not, so it takes the plain loop.
__device__ __forceinline__ void count_paths(const TilePlanes& planes, LaneHits& hits) {
    const u32 row = lane_id() / 4;
#pragma unroll 2
    for (u32 first = 4 * planes.warp; first < planes.quads; first += 4 * planes.warps) {
        const u32 own = first + lane_id() % 4, quad = min(own, planes.quads - 1);
        const u32 kept = own == quad ? ALL_LANES : 0;
        const uint4 real = make_uint4(kept, kept, kept, kept);
        const uint4 upper = both(planes.prefix(row, quad), real);
        const uint4 lower = both(planes.prefix(row + 8, quad), real);
        uint4 lasts[TILE_COLUMNS / 8];
#pragma unroll
        for (u32 group = 0; group < TILE_COLUMNS / 8; ++group) {
            const bool is_used = 8 * group < planes.tile.columns;
            lasts[group] = is_used ? planes.last(8 * group + row, quad) : real;
        }
#pragma unroll
        for (u32 group = 0; group < TILE_COLUMNS / 8; ++group) {
            multiply(hits.groups[group], upper, lower, lasts[group]);
        }
        multiply(hits.alone, upper, lower, real);
    }
}

#else

__device__ __forceinline__ void count_paths(const TilePlanes& planes, LaneHits& hits) {
    const u32 row = lane_id() / 4, pair = 2 * (lane_id() % 4);
    ROLLED for (u32 quad = planes.warp; quad < planes.quads; quad += planes.warps) {
        const uint4 upper = planes.prefix(row, quad), lower = planes.prefix(row + 8, quad);
#pragma unroll
        for (u32 each = 0; each < TILE_COLUMNS / 4; ++each) {
            const u32 group = each / 2, side = each % 2;
            if (8 * group >= planes.tile.columns) break;
            const uint4 last = planes.last(8 * group + pair + side, quad);
            hits.groups[group][side] += hits_of(both(upper, last));
            hits.groups[group][side + 2] += hits_of(both(lower, last));
        }
        hits.alone[0] += hits_of(upper), hits.alone[2] += hits_of(lower);
    }
}

#endif

// Add one scenario's hits to `sums`. The whole block calls this, and leaves it at a barrier.
__device__ __forceinline__ void add_hits(const TilePlanes& planes, Sums& sums) {
    LaneHits hits = {};
    count_paths(planes, hits);
#pragma unroll
    for (u32 cell = 0; cell < 4; ++cell) {
        u32* row = sums[lane_id() / 4 + cell / 2 * 8];
        const u32 column = 2 * (lane_id() % 4) + cell % 2;
#pragma unroll
        for (u32 group = 0; group < TILE_COLUMNS / 8; ++group) {
            if (8 * group >= planes.tile.columns) break;
            atomicAdd(&row[8 * group + column], hits.groups[group][cell]);
        }
        if (column == 0) atomicAdd(&row[ALONE], hits.alone[cell]);
    }
    __syncthreads();
}

extern "C" __global__ void __launch_bounds__(512, 2) tally(const __grid_constant__ Plan plan) {
    __shared__ Tile tile;
    __shared__ Sums sums;
    __shared__ Count counts[TILE_ROWS][TILE_COLUMNS];
    __shared__ u64 needs[TILE_ROWS + TILE_COLUMNS];
    const u32 column = lane_id(), warps = blockDim.x / 32;
    const u32 slices = plan.tally_slices, parts = plan.tally_groups * slices;
    const u32 group = blockIdx.x % parts / slices, slice = blockIdx.x % slices;
    const u32* words = (const u32*)((const Tile*)plan.tiles + blockIdx.x / parts);
    if (threadIdx.x < sizeof tile / 4) ((u32*)&tile)[threadIdx.x] = words[threadIdx.x];
    ROLLED for (u32 row = warp_id(); row < TILE_ROWS; row += warps) {
        sums[row][column] = sums[row][ALONE] = 0, counts[row][column] = {0, 0};
    }
    __syncthreads();
    if (const u32 place = threadIdx.x; place < TILE_ROWS + TILE_COLUMNS) {
        const u32 last = 0x01010101u * tile.lasts[place % TILE_COLUMNS];
        const bool is_prefix = place >= TILE_COLUMNS;
        const u32 members = is_prefix ? tile.prefixes[place - TILE_COLUMNS] : last;
        needs[place] = is_prefix && !tile.prefix_size ? 0 : needs_of(plan.needs, members);
    }

    await_previous_kernel();
    ROLLED for (u32 choice = group; choice < plan.choices; choice += plan.tally_groups) {
        const u64 number = (u64)blockIdx.y * plan.choices + choice;
        const u64 weight = plan.scenarios[number].weight, out = plan.scenarios[number].out;
        if (choice && !weight) continue;  // the first does not wait to learn whether it counts
        const uint4* planes = (const uint4*)plan.planes + number * plan.tests * plan.plane_quads;
        add_hits({tile, planes, plan.plane_quads, slice * warps + warp_id(), slices * warps}, sums);
        ROLLED for (u32 row = warp_id(); row < TILE_ROWS; row += warps) {
            const bool stands = weight && !(out & (needs[TILE_COLUMNS + row] | needs[column]));
            const u32 hits = stands ? sums[row][column] : 0;
            counts[row][column].hits += hits, counts[row][column].mass += hits * weight;
            sums[row][column] = 0;
            if (column) continue;
            u32* alone = plan.prefix_hits + number * plan.prefixes + tile.first_prefix + row;
            if (slices == 1) *alone = sums[row][ALONE];
            else if (tile.is_first) atomicAdd(alone, sums[row][ALONE]);
            sums[row][ALONE] = 0;
        }
        __syncthreads();
    }
    ROLLED for (u32 row = warp_id(); row < TILE_ROWS; row += warps) {
        if (column < tile.first_columns[row] || column >= tile.columns) continue;
        const u64 slot = (u64)blockIdx.y * plan.slots + (tile.first_slots[row] + column);
        const Count count = counts[row][column];
        if (parts == 1) {
            ((ulonglong2*)plan.counts)[slot] = make_ulonglong2(count.mass, count.hits);
        } else if (count.hits) {
            atomicAdd(&plan.tallies[slot].mass, count.mass);
            atomicAdd(&plan.tallies[slot].hits, count.hits);
        }
    }
}
