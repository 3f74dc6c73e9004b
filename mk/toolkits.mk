# Finds the libraries. Sets HAVE_CUDA, HAVE_NCCL and HAVE_MPI, and each one's flags.

PACKAGES := json-c libpcre2-8 libutf8proc libcurl libcrypto
PACKAGE_CFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
PACKAGE_LIBS := $(shell pkg-config --libs $(PACKAGES))

CUDA_HOME ?= /usr/local/cuda
NVCC := $(CUDA_HOME)/bin/nvcc
ifneq ($(CUDA),no)
HAVE_CUDA := $(if $(wildcard $(NVCC)),yes)
endif
ifdef HAVE_CUDA
HAVE_NCCL := yes
CUDA_CFLAGS := -DHAVE_CUDA -DHAVE_NCCL -isystem $(CUDA_HOME)/include
CUDA_LIBS := -L$(CUDA_HOME)/lib64 -Wl,-rpath,$(CUDA_HOME)/lib64 -lcudart -lcublasLt -lnccl -lstdc++
endif

ifneq ($(MPI),no)
HAVE_MPI := $(shell command -v mpicc >/dev/null && echo yes)
endif
ifdef HAVE_MPI
MPI_CFLAGS := -DHAVE_MPI $(patsubst -I%,-isystem %,$(shell mpicc --showme:compile))
MPI_LIBS := $(shell mpicc --showme:link)
endif
