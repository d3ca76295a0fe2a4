#include "core/util/random.h"

#include <stdlib.h>

void ck_random_fill(void *bytes, size_t size)
{
	arc4random_buf(bytes, size);
}
