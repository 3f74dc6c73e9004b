# make          builds ./finetune with what is installed, and says what is missing
# make test     installs what is needed, builds and tests
#
# BUILD=DIR keeps a configuration apart; CUDA=no and MPI=no leave those out; SANITIZE=yes adds ASan
# and UBSan; CUDA_ARCHS picks the cards.

BUILD ?= build
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

include mk/toolkits.mk
include mk/build.mk
include mk/tests.mk
-include mk/cudasim.mk
-include mk/gpu-check.mk

.PHONY: all clean
all: $(if $(wildcard engine/main.c),finetune,$(LIBRARY))

clean:
	rm -rf $(BUILD) finetune
