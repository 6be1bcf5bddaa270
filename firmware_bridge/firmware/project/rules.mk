# Builds both ways of wiring. Each board's Makefile sets CC and TARGET_FLAGS, and then includes this.
CFLAGS ?= -O2
FLAGS = -std=c99 -Wall -Wextra -Werror -Isrc $(TARGET_FLAGS) $(CFLAGS) $(DEFINES)
SOURCES = $(wildcard *.c src/*.c)

all: build/policy_on_board.elf build/policy_on_host.elf

build/policy_on_host.elf: FLAGS += -DHDE_POLICY_ON_HOST

build/%.elf: $(SOURCES) $(wildcard *.h src/*.h src/*.ld) Makefile
	@mkdir -p build
	$(CC) $(FLAGS) -DHDE_START=hde_start_$* $(SOURCES) $(LDLIBS) -lm -o $@

clean:
	rm -rf build

.PHONY: all clean
