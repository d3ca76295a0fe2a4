/* Where a chunk lies in every host's cache: given when it is first written, and kept for good. */
#pragma once
#include "core/util/io.h"

#include <stdint.h>

#define CK_HOME_SIZE (64 * CK_MIB)

struct ck_place {
	uint64_t home; /* shared with the chunk's neighbours; a later home has a greater number */
	uint32_t offset;
	uint32_t size;	   /* of the plain bytes */
	uint64_t checksum; /* of the plain bytes */
};
