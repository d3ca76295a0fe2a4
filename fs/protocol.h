/* The ioctls behind control.h. */
#pragma once
#include <stdint.h>
#include <sys/ioctl.h>

#define CK_SUBTYPE "ckptfs"

enum ck_request {
	CK_ASK_PLACE, /* gives a CK_PLACE_TYPE */
	CK_ASK_DRAIN,
	CK_ASK_SYNC,
	CK_ASK_SEAL,
	CK_ASK_STATUS, /* gives JSON */
	CK_ASK_SETTLE, /* gives a struct ck_daemon */
	CK_REQUEST_COUNT,
};

/* A GVariant of the URL, the cache directories, the name, the mount's user, and "offline". */
#define CK_PLACE_TYPE "(ayaayayub)"
#define CK_PLACE_FORMAT "(^ay^aay^ayub)"

/* As the daemon sees them: they mean the same to a caller that finds its own id here. */
struct ck_daemon {
	int32_t pid, caller;
};

/* As large as an ioctl's number can describe. */
struct ck_answer {
	int32_t code; /* if not 0, an errno, and `bytes` is the message */
	uint32_t size;
	char bytes[16368];
};

#define CK_IOCTL(request) _IOR(0xc7, request, struct ck_answer)
