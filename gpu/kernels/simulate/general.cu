// The tables and lanes kernels for every board, which stand in while special ones are compiled.
//
// What the others know when they are compiled, these read from the plan as they run.

// The kernel before writes the header, so `__ldg`, which may read ahead of the wait, will not do.
#define HORIZON plan.header->has_horizon
#define ENDS plan.rules.ends
#define THINS plan.rules.thins
#define RETIRES plan.rules.retires
#define ROWS plan.rules.rows
#define CLOCKED plan.rules.clocked
#define CREDITS plan.rules.credits
#define WIDE plan.rules.wide
#define SUMS plan.rules.sums
#define FINALS plan.rules.finals
#define TABLES_SHARED plan.rules.tables_shared
#define COLUMNS_SHARED plan.rules.columns_shared
#define QUICK 0
#define COPIES 1

#include "simulate/lanes.cu"
#include "simulate/tables.cu"
