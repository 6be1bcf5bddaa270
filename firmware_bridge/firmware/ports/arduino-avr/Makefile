# Builds both sketches with Debian's arduino-builder. With the Arduino IDE, open HdEdge/HdEdge.ino instead.
include board.mk
PORT = /dev/ttyACM0
SMALLER = -mrelax -mcall-prologues -mstrict-X -fno-move-loop-invariants
# A quicker build of the same image. Empty it for a debugger.
QUICKER = -g0 -pipe
FLAGS = $(SMALLER) $(QUICKER)
# Each library of yours is a folder in lib/, or else where the Arduino IDE installs it.
SKETCHBOOK = $(HOME)/Arduino
LIBRARIES = $(shell for each in "$(SKETCHBOOK)/libraries" lib; do [ -d "$$each" ] && echo "-libraries \"$$each\""; done)
# With CORE_CACHE set to a folder, `make core` compiles Arduino's core into it, and the sketches take it from there.
CACHE = $(if $(value CORE_CACHE),-build-cache "$$CORE_CACHE")
BUILDER = arduino-builder -compile -fqbn $(BOARD) $(LIBRARIES) -libraries . -tools /usr/share/arduino-builder -warnings all \
    -hardware /usr/share/arduino/hardware -hardware /usr/share/arduino-builder $(CACHE) \
    -prefs 'compiler.c.extra_flags=$(FLAGS) $(DEFINES)' -prefs 'compiler.c.elf.extra_flags=$(FLAGS)' \
    -prefs 'compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__ $(FLAGS) $(DEFINES)'

SKETCH_policy_on_board = PolicyOnBoard
SKETCH_policy_on_host = PolicyOnHost

all: build/policy_on_board.elf build/policy_on_host.elf

build/%.elf: $(wildcard HdEdge/src/* HdEdge/examples/*/* lib/*/* lib/*/src/*) Makefile board.mk
	@mkdir -p build/$*
	$(BUILDER) -build-path "$$PWD/build/$*" HdEdge/examples/$(SKETCH_$*)/$(SKETCH_$*).ino
	cp build/$*/$(SKETCH_$*).ino.hex build/$*.hex
	cp build/$*/$(SKETCH_$*).ino.elf $@
	rm -rf build/$*

core:
	@mkdir -p build/core build/Empty
	echo 'void setup() {} void loop() {}' > build/Empty/Empty.ino
	$(BUILDER) -build-path "$$PWD/build/core" build/Empty/Empty.ino

flash-%: build/%.elf
	avrdude $(AVRDUDE_FLAGS) -P $(PORT) -D -U flash:w:build/$*.hex:i

clean:
	rm -rf build

.PHONY: all clean core
.SECONDARY:
