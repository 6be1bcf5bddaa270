# Builds both sketches with Debian's arduino-builder. With the Arduino IDE, open HdEdge/HdEdge.ino instead.
include board.mk
PORT = /dev/ttyACM0
SMALLER = -mrelax -mcall-prologues -mstrict-X -fno-move-loop-invariants
# Each library of yours is a folder in lib/, or else where the Arduino IDE installs it.
SKETCHBOOK = $(HOME)/Arduino
LIBRARIES = $(shell for each in "$(SKETCHBOOK)/libraries" lib; do [ -d "$$each" ] && echo "-libraries \"$$each\""; done)
BUILDER = arduino-builder -compile -fqbn $(BOARD) $(LIBRARIES) -libraries . -tools /usr/share/arduino-builder -warnings all \
    -hardware /usr/share/arduino/hardware -hardware /usr/share/arduino-builder \
    -prefs 'compiler.c.extra_flags=$(SMALLER) $(DEFINES)' -prefs 'compiler.c.elf.extra_flags=$(SMALLER)' \
    -prefs 'compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__ $(SMALLER) $(DEFINES)'

SKETCH_policy_on_board = PolicyOnBoard
SKETCH_policy_on_host = PolicyOnHost

all: build/policy_on_board.elf build/policy_on_host.elf

build/%.elf: $(wildcard HdEdge/src/* HdEdge/examples/*/* lib/*/* lib/*/src/*) Makefile board.mk
	@mkdir -p build/$*
	$(BUILDER) -build-path "$$PWD/build/$*" HdEdge/examples/$(SKETCH_$*)/$(SKETCH_$*).ino
	cp build/$*/$(SKETCH_$*).ino.hex build/$*.hex
	cp build/$*/$(SKETCH_$*).ino.elf $@
	rm -rf build/$*

flash-%: build/%.elf
	avrdude $(AVRDUDE_FLAGS) -P $(PORT) -D -U flash:w:build/$*.hex:i

clean:
	rm -rf build

.PHONY: all clean
.SECONDARY:
