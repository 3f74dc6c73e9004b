/* NCCL names its network only in its log, so rank 0 has the log written to a pipe, and a thread
 * passes on just what the user asked to see. A log at INFO or above, or in a file, is left alone.
 */
#pragma once

typedef struct {
    char text[64];
} NetworkName;

void nccl_log_tap(void); /* before the first call to NCCL; it lasts until the process ends */

/* "IB", "Socket" or a plugin's name, once a communicator exists. Empty if it is not known. */
NetworkName nccl_log_network(void);
