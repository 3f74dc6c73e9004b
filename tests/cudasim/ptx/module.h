/* One compiled .cu file: its PTX, and the machine code that says how many registers a kernel takes.
 * Nothing is read until a kernel of the module is first needed, and then only the top level. */
#pragma once

#include "base/alloc.h"
#include "tests/cudasim/gpu/memory.h"
#include "tests/cudasim/ptx/types.h"

typedef struct {
    Token name;
    const char *text; /* what follows .entry or .func */
} Function;

typedef struct {
    Declaration declared;
    Space space;             /* constants count as global */
    const char *initialiser; /* or NULL */
    Allocation *storage;     /* made at first use */
} Variable;

typedef struct {
    const void *fatbin;
    const char *ptx; /* NULL until opened */
    int ptx_arch;
    const uint8_t *cubin;
    VECTOR(Function) functions;
    VECTOR(Variable) variables;
    VECTOR(Token) files; /* by the number in .file */
} Module;

/* False if it holds no code for the simulated card. */
bool module_open(Module *module);
const Function *module_function(const Module *module, Token name);
Variable *module_variable(Module *module, Token name);
Allocation *variable_storage(Variable *variable);
/* 0 if no machine code fits the card. */
int module_registers(const Module *module, const char *kernel);
