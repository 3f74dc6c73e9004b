/* A thread that calls a function ten times a second. */
#pragma once

typedef struct Pulse Pulse;

Pulse *pulse_start(void (*beat)(void));
void pulse_stop(Pulse *pulse); /* returns as soon as no call is running */
