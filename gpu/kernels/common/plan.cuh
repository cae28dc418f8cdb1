// What the host tells the scan kernels. The host reads these layouts from this file.

#include "common/basics.cuh"

constexpr f64 CERTAINTY = 2e11;  // the weight of a scenario that is certain
constexpr u32 MOST_INPUTS = 64;
constexpr u32 MOST_CHOICES = 128;
constexpr u32 MOST_CONDITIONS = 256;
constexpr u32 MOST_TESTS = 2 * MOST_CONDITIONS;
constexpr u32 MOST_GIVEN_LEGS = 64;

// What changes from one call to the next, apart from the inputs.
struct Header {
    u64 played;  // a bit for each input that voids nothing, even if it is out
    f64 caution;
    u32 phase;
    u32 clock;
    i32 level;
    u32 horizon;
    u32 overtime;
    u32 has_horizon;
    u32 choices;  // in use; the plan may have room for more
    u32 by;
    u32 top;
    u32 quotes;
    u32 questions;
    u32 others;     // in a cascade, how many inputs may go out
    u32 first_job;  // and the follow-up that this batch starts with
    // Under a `given` or weights, mask.cu sets these. Otherwise they are 0.
    f64 one_path;   // 1 / the effective paths
    u64 lost_mass;  // of the paths that are ruled out, in the scenarios that are left
};

// Lives in pinned host memory. Only a graph's first kernel reads it, and copies for the rest.
struct Request {
    Header header;
    u8 other[64];
    u8 first_option[72];  // per input, and one past the last
    f64 options[384];     // value, which is below 0 for out, and chance
    f64 odds[256];
};

// One choice of options in one job. A job is a scan, or one follow-up of a cascade.
struct Scenario {
    u64 out;     // a bit for each input that voids its conditions
    u64 weight;  // 0 if it is dropped
    u32 cut_short;
    u32 ruled_out;  // paths
};

// A given leg that reads one column of a table.
struct GivenLeg {
    i64 low;
    i64 high;
    u64 first;  // byte of its column
    u32 cell;   // the type of that column's cells
    u32 opposite;
};

// The paths' mass. Dropped scenarios are left out, and the masks follow this struct. The host makes
// all of it, unless it gives `legs`, from which given.cu makes the one scenario's mask.
struct Known {
    f64 one_path;
    u64 lost_mass;
    u32 scenarios;
    u32 is_ratio;
    u64 leg_count;
    u32 ruled_out[128];
    f64 totals[256];  // [scenario] -> both masses of its paths, where they differ in weight
    GivenLeg legs[64];
};

// A slot's figures, where paths differ in weight.
struct Weighed {
    f64 chance;
    f64 stands;
    f64 error;
    f64 independent;
    f64 refund;
    u64 hits;
};

// A test holds when the sum of its terms lies within its bounds. There is one for each condition,
// and if a line with a price can land, as many again for where they do.
struct Test {
    i64 low;
    i64 high;
    u32 first_term;
    u32 end_term;
    u32 kind;  // of its sum
};

struct Quote {
    u32 members;
    f64 odds;
};

// A slot's count. The mass is weight times hits.
struct Count {
    u64 mass;
    u32 hits;
};

// A measure: a field of one row of a path's column, on top of its amount at the start.
struct Term {
    u32 row;
    u32 shift;
    u32 mask;
    i32 start;
};

// Holds a clock and level when each, less its low, is at most its span as an unsigned number.
struct RegimeRow {
    u32 regime;
    u32 clock_low;
    u32 clock_span;
    u32 level_low;
    u32 level_span;
};

// The defines of walk.cuh and lanes.cu, for general.cu.
struct Rules {
    u32 ends;
    u32 thins;
    u32 retires;
    u32 rows;
    u32 clocked;
    u32 credits;
    u32 wide;
    u32 sums;
    u32 finals;
    u32 tables_shared;
    u32 columns_shared;
};

// The one argument of every scan kernel. It is fixed when the graph is recorded.
struct Plan {
    // The board.
    u32 paths;
    u32 steps;
    u32 longest_time;  // of any move
    u32 inputs;
    u32 phases;
    u32 tables;  // numbered regime * phases + phase
    u32 moves;
    u32 conditions;
    u32 tests;
    u32 measures;
    u32 slots;
    u32 prefixes;
    u32 product_payout;
    f64 one_path;  // 1 / paths
    u32 round_keys[20];
    RegimeRow regime_rows[8];
    const u32* phase_start;
    const f64* move_weights;  // [regime][move]
    const u8* move_by;        // [regime][move] -> input, or one past the last for none
    const u32* first_path;  // the number of the launch's path 0
    const u32* spreads;
    const f64* best_days;  // [input] -> 1 + spread
    const u32* effect_start;  // [input] -> its first effect
    const u8* effect_without;
    const f64* effect_factors;
    const u64* needs;
    const u32* members;  // [slot]; see slots.cu
    const u32* subsets;  // [slot][member]; likewise
    const u8* tiles;     // see tally.cu
    f64* odds;
    const u8* halves;     // [condition] -> of the stake where its line lands: won, back
    const Quote* quotes;  // by rising members

    // The packed moves, with their further credits, tests and terms. See walk.cuh.
    const u8* packed;
    const u32* cells;  // [move] -> its cell; see relay.cu
    u32 packed_bytes;
    u32 credits_at;
    u32 tests_at;
    u32 terms_at;
    u32 factors_at;
    u32 tally_rows;
    u32 keep_rows;

    // Each scenario's image: guides, limits and, for the relay kernel, cells. See tables.cu.
    u8* images;
    u32 image_bytes;
    u32 limits_at;
    u32 cells_at;
    u32 guide_bits;
    u64* thresholds;

    // A model. See model.cuh.
    const u8* model_request;
    const u8* constants;
    const u8* outlets;
    const u8* routes;
    const u8* rows;  // [column][path], of the table's columns that it reads
    u8* prepared;    // [scenario]
    u8* scratch;     // [scenario][block]
    u64* failures;   // [scenario]
    i64* budget;
    u64 table_stride;  // bytes from one scenario's columns in `finals` to the next's
    u32 prepared_bytes;
    u32 prepares_nearby;  // in shared memory
    u32 scratch_bytes;    // per thread
    u32 voidable;         // inputs
    u32 reports_work;

    // The launch shape.
    u32 choices;  // room for scenarios, per job
    u32 request_words;
    u32 span;    // paths per block
    u32 refill;  // idle lanes that make a warp take new paths
    u32 early_batches;  // see relay.cu
    u32 plane_quads;
    u32 tally_groups;  // of scenarios, each with blocks of its own
    u32 tally_slices;  // likewise of paths
    u32 fold_blocks;
    u32 fold_chunk;
    u32 fold_keys;  // per block, which stores them 2^fold_key_bits apart
    u32 fold_key_bits;
    u32 reply_rows;
    Rules rules;

    // Working memory and results.
    const Request* request;
    Header* header;
    Scenario* scenarios;
    u32* columns;  // where they do not fit in shared memory
    u32* truths;   // [scenario][test / 32][path]
    u8* planes;    // [scenario][test] -> a bit per path, padded with zeros to whole quads
    u32* singles;  // [scenario][test] -> paths on which it holds
    i32* finals;   // [scenario][measure][path]
    const u8* table_body;  // on a board of samples; a model's columns are in `finals`
    u64* keys;     // [job][fold block][key]
    Count* counts;  // [job][slot]
    Count* tallies;  // the same, where several blocks add to them. They are 0 between scans
    u32* prefix_hits;  // [scenario][prefix]
    u32* finished;     // [job] -> fold blocks
    u64* bests;    // [job][fold block] -> best key, slots ranked
    u64* winners;  // [job][16384], for a top too long to sort in shared memory
    // Under a mass, `scenarios`, `planes` and `singles` are masked copies of the simulation's.
    Known* known;
    const Known* pinned_known;
    u32 known_quads;
    const Scenario* whole_scenarios;
    const u8* whole_planes;
    const f64* masses;  // [scenario][path] -> its mass, and a multiple of the square
    f64* test_masses;   // [scenario][test] -> where it holds, and fails
    Weighed* weighed;   // [slot]
    const i16* literals;
    const f64* quoted;
    i64* reply;
    i64* table;
};

// Called by a whole block. Its last threads do the work, while the first fetch the rest.
__device__ inline void fetch_odds(const Plan& plan) {
    const u32 condition = blockDim.x - 1 - threadIdx.x;
    if (condition < plan.conditions) plan.odds[condition] = plan.request->odds[condition];
}

// The first row of a job's reply. DONE is set last, for a host that watches it. LEFT is set only
// after given.cu, and counts the paths that it leaves.
enum { REPLY_RESULTS, REPLY_SCENARIOS, REPLY_RANKED, REPLY_CUT_SHORT, REPLY_LEFT, REPLY_DONE };

// Called by one whole warp.
__device__ inline void report_scenarios(const Plan& plan, const Scenario* scenarios, i64* reply) {
    u32 kept = 0, cut_short = 0;
    ROLLED for (u32 choice = lane_id(); choice < plan.choices; choice += 32) {
        kept += scenarios[choice].weight > 0;
        cut_short += scenarios[choice].cut_short;
    }
    kept = __reduce_add_sync(ALL_LANES, kept);
    cut_short = __reduce_add_sync(ALL_LANES, cut_short);
    if (lane_id() == 0) {
        reply[REPLY_SCENARIOS] = kept;
        reply[REPLY_CUT_SHORT] = cut_short;
    }
}
