#pragma once

/* Logs what NCCL does as it makes a communicator, where and when NCCL's own variables say. */
void debug_log_start_up(void);
