/* Going into the background, once it is known that all is well. */
#pragma once
#include "core/util/error.h"

struct daemon {
	int pipe;
	GArray *inherited; /* descriptors */
};

/*
 * Returns only in the child, which still has the terminal for its errors. The parent exits with 0
 * when the child detaches, or as the child does before that. Call it before any thread starts.
 */
bool daemon_fork(struct daemon *daemon, GError **error);
/* Lets the parent go. From here on, logs go to syslog. */
void daemon_detach(struct daemon *daemon);
