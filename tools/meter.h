/*
 * Long work: a progress line on a terminal, and cancelling by SIGINT or SIGTERM. A second signal
 * ends the process at once.
 *
 *	meter_start(cli, "saving");
 *	bool saved = ck_save(..., &cli->progress, error);
 *	meter_stop(cli);
 */
#pragma once
#include "tools/cli.h"

/* Zeroes the counts in cli->progress. */
void meter_start(struct cli *cli, const char *activity);
/* Erases the line, and returns the nanoseconds since the start. */
int64_t meter_stop(struct cli *cli);
/* Sleeps between the rounds of a service. False if a signal has asked it to end. */
bool meter_pause(struct cli *cli, int64_t duration);
/* The signal that cancelled the work, or 0. */
int meter_signal(void);
