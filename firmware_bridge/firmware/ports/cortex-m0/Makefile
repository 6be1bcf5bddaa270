CC = arm-none-eabi-gcc
TARGET_FLAGS = -mcpu=cortex-m0 -mthumb \
    -ffunction-sections -fdata-sections -Wl,--gc-sections -nostartfiles --specs=nano.specs \
    -Tsrc/memory.ld -Tsrc/sections.ld

include src/rules.mk

build/%.hex: build/%.elf
	arm-none-eabi-objcopy -O ihex $< $@
