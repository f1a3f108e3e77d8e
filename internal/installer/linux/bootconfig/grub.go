package bootconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

var (
	kernelCommands = []string{"linux", "linuxefi", "linux16"}
	initrdCommands = []string{"initrd", "initrdefi", "initrd16"}
)

// grubDefault returns the zero Entry for a file that has none.
func grubDefault(config file, partitions []fs.FS) (Entry, error) {
	text, err := config.read()
	if err != nil {
		return Entry{}, err
	}
	top := parseScript(text)
	usesSpec := len(top.named("blscfg")) > 0
	if !usesSpec && len(top.menu) == 0 && len(top.named(kernelCommands...)) == 0 {
		return Entry{}, nil
	}
	vars := variables{commands: top.commands}
	if vars.saved, err = savedVariables(config, partitions); err != nil {
		return Entry{}, err
	}
	wanted, err := vars.defaultEntry()
	switch {
	case err != nil:
		return Entry{}, err
	case usesSpec:
		return specDefault(partitions, wanted, vars.arguments)
	case len(top.menu) == 0:
		return top.entry(vars)
	}
	chosen := top
	for name := range strings.SplitSeq(wanted, ">") {
		i := slices.IndexFunc(chosen.menu, func(it item) bool { return it.isCalled(name) })
		if number, err := strconv.Atoi(name); err == nil || name == "" {
			i = number
		}
		if i < 0 || i >= len(chosen.menu) || slices.ContainsFunc(chosen.menu[:i+1], func(it item) bool { return it.conditional }) {
			return Entry{}, fmt.Errorf("it is not certain which entry is the default, %q", wanted)
		}
		chosen = chosen.menu[i].body
		vars.commands = slices.Concat(vars.commands, chosen.commands)
	}
	return chosen.entry(vars)
}

// isCalled reports whether the item has a title or an ID.
func (it item) isCalled(name string) bool {
	return slices.ContainsFunc(it.words[1:], func(word string) bool { return strings.Trim(word, `'"`) == name })
}

// savedVariables reads the grubenv beside a grub.cfg. Where that is a link to the ESP, it is found there.
func savedVariables(config file, partitions []fs.FS) (map[string]string, error) {
	files := append(find([]fs.FS{config.partition}, path.Join(path.Dir(config.name), "grubenv")), find(partitions, "EFI/*/grubenv")...)
	if len(files) == 0 {
		return nil, nil
	}
	text, err := files[0].read()
	saved := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(line, "="); ok {
			saved[name] = strings.TrimSpace(value)
		}
	}
	return saved, err
}

// defaultEntry follows grub-mkconfig's header: next_entry if there is one, and otherwise what the script sets.
func (v variables) defaultEntry() (string, error) {
	if v.saved["next_entry"] != "" {
		return "", errors.New("grubenv has an entry for the next boot only")
	}
	var choices []string
	for _, c := range v.commands {
		word, assigned := c.assigns("default")
		if !assigned || strings.Contains(word, "next_entry") {
			continue
		}
		// The header assigns to saved_entry only in order to keep it for the boot after.
		choice, err := variables{saved: v.saved}.expand(word)
		if err != nil {
			return "", err
		}
		// Red Hat's falls back to another entry when boot_counter has run down.
		if !c.conditional || len(choices) == 0 || v.saved["boot_counter"] != "" || !v.mentions("boot_counter") {
			choices = append(choices, choice)
		}
	}
	if choices = slices.Compact(choices); len(choices) > 1 {
		return "", errors.New("the default entry is decided while GRUB runs")
	}
	return strings.Join(choices, ""), nil
}

func (v variables) mentions(name string) bool {
	return slices.ContainsFunc(v.commands, func(c command) bool { return strings.Contains(strings.Join(c.words, " "), name) })
}

// entry returns what the script's own commands load.
func (s script) entry(vars variables) (entry Entry, err error) {
	if len(s.named("chainloader", "multiboot", "multiboot2", "devicetree", "configfile")) > 0 {
		return Entry{}, errors.New("the default entry loads more than Linux and its initrd")
	}
	kernels, initrds := s.named(kernelCommands...), s.named(initrdCommands...)
	// Ubuntu's cloud images first try without the initrd and with panic=-1. The way with it works on any machine.
	if len(kernels) == 2 && slices.Equal(kernels[1].words, append(slices.Clone(kernels[0].words), "panic=-1")) {
		kernels = kernels[:1]
	} else if slices.ContainsFunc(slices.Concat(kernels, initrds), func(c command) bool { return c.conditional }) {
		return Entry{}, errors.New("the default entry's kernel or initrd is decided while GRUB runs")
	}
	if len(kernels) != 1 || len(initrds) > 1 {
		return Entry{}, errors.New("the default entry does not load exactly one kernel")
	}
	arguments, err := vars.arguments(kernels[0].words[1:])
	if err != nil {
		return Entry{}, err
	}
	if len(arguments) == 0 {
		return Entry{}, errors.New("the default entry names no kernel")
	}
	entry = Entry{Kernel: arguments[0], CommandLine: strings.Join(arguments[1:], " ")}
	if len(initrds) == 1 {
		entry.Initrds, err = vars.arguments(initrds[0].words[1:])
	}
	return entry, err
}
