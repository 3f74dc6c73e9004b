# make          builds ./finetune with what is installed, and says what is missing
# make test     installs what is needed, builds and tests
#
# BUILD=DIR keeps a configuration apart; CUDA=no and MPI=no leave those out; SANITIZE=yes adds ASan
# and UBSan; CUDA_ARCHS picks the cards.

BUILD ?= build
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

# Every core, but few enough for a shared login node. A -j on the command line wins.
JOBS ?= $(shell n=$$(env -u OMP_NUM_THREADS nproc); echo $$((n < 8 ? n : 8)))
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(JOBS)
endif

include mk/toolkits.mk
include mk/build.mk
include mk/tests.mk
-include mk/cudasim.mk
-include mk/gpu-check.mk

.PHONY: all deps clean
all: finetune

deps:
	@scripts/deps

clean:
	rm -rf $(BUILD) finetune
