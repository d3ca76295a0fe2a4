/* Sizes, durations and other values, as people type and read them. */
#pragma once
#include "core/util/error.h"

/* "10G", "10 GiB", "1.5t". K, M, G and T are powers of 1024, however they are spelt. */
bool parse_size(const char *text, uint64_t *bytes, GError **error);
/* "90s", "1h30m", "7 days". Only 0 needs no unit. */
bool parse_duration(const char *text, int64_t *nanoseconds, GError **error);
bool parse_count(const char *text, unsigned most, unsigned *count, GError **error);
/* "5" and "5%" give 0.05. */
bool parse_percent(const char *text, double *share, GError **error);
bool parse_switch(const char *text, bool *on, GError **error);

/* Lives to the end of the statement: printf("%s", format_size(n).text). */
struct label {
	char text[48];
};

struct label format_size(uint64_t bytes);
struct label format_duration(int64_t nanoseconds);
struct label format_number(uint64_t number);
/* "1 file", "2 files". */
struct label format_count(uint64_t count, const char *noun);
/* Nanoseconds since 1970, in the local zone. */
struct label format_time(int64_t time);
struct label format_timespec(struct timespec time);
/* RFC 3339, in UTC. */
struct label format_timespec_utc(struct timespec time);
