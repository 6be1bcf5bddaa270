include src/rules.mk
