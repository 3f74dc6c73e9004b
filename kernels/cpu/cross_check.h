/* A check at start-up for a matmul kernel that tests could run only in emulation. */
#pragma once

#include "kernels/cpu/cpu.h"

/* Whether two kernels give the same bits for a few bf16 products. */
bool products_agree(Cpu *cpu, const Kernels *tested, const Kernels *trusted);
