/* Everything that is compiled once for each instruction set, with NAME, TARGET, LANES and BLOCK_ROWS defined. */
#include "fused_vector.h"

#include "fused_critic.h"
#include "fused_waves.h"

#undef Vector
#undef AT
#undef INLINE
#undef NAME
#undef TARGET
#undef LANES
#undef BLOCK_ROWS
