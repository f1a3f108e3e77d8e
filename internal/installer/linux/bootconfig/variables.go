package bootconfig

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// variables are those of GRUB, as far as they can be known without running it.
type variables struct {
	// saved are those of grubenv.
	saved    map[string]string
	commands []command
}

// mostExpansions bounds the work for one word, whose variables may refer to each other.
const mostExpansions = 64

var (
	// optional variables are empty unless something sets them.
	optional = []string{"tuned_params", "tuned_initrd", "extra_cmdline", "saved_entry", "next_entry"}

	reference = regexp.MustCompile(`\\.|\$\w+|\$\{\w+\}`)
	piece     = regexp.MustCompile(`'[^']*'|"(?:[^"\\]|\\.)*"|(?:[^'"\\]|\\.)+`)
)

func (v variables) value(name string, budget *int) (string, error) {
	if *budget--; *budget < 0 {
		return "", fmt.Errorf("$%s refers to too many variables", name)
	}
	// Ubuntu's only keeps the loader's picture on the screen.
	if name == "vt_handoff" {
		return "", nil
	}
	value, known := v.saved[name]
	for _, c := range v.commands {
		word, assigned := c.assigns(name)
		switch {
		case !assigned:
		case c.conditional && name == "kernelopts" && value != "":
			// Red Hat's scripts set this only if grubenv has not.
		case c.conditional && name != "kernelopts":
			return "", fmt.Errorf("$%s is decided while GRUB runs", name)
		default:
			var err error
			if value, err = v.expandWithin(word, budget); err != nil {
				return "", err
			}
			known = true
		}
	}
	if !known && !slices.Contains(optional, name) {
		return "", fmt.Errorf("$%s is not set in grub.cfg or grubenv", name)
	}
	return value, nil
}

// expand takes the quotes off a word, and fills in its variables.
func (v variables) expand(word string) (string, error) {
	return v.expandWithin(word, new(mostExpansions))
}

func (v variables) expandWithin(word string, budget *int) (expanded string, err error) {
	expanded = piece.ReplaceAllStringFunc(word, func(part string) string {
		switch part[0] {
		case '\'':
			return part[1 : len(part)-1]
		case '"':
			part = part[1 : len(part)-1]
		}
		return reference.ReplaceAllStringFunc(part, func(found string) string {
			if found[0] == '\\' {
				return found[1:]
			}
			value, failure := v.value(strings.Trim(found, "${}"), budget)
			err = cmp.Or(err, failure)
			return value
		})
	})
	return expanded, err
}

// arguments expands words. It refuses any that GRUB would hand to the kernel with quotes or escapes of its own.
func (v variables) arguments(words []string) (arguments []string, err error) {
	for _, word := range words {
		expanded, err := v.expand(word)
		if err != nil {
			return nil, err
		}
		fields := strings.Fields(expanded)
		if strings.ContainsAny(expanded, `'"\`) || len(fields) > 1 && strings.ContainsAny(word, `'"\`) {
			return nil, fmt.Errorf("the argument %s needs quotes", word)
		}
		arguments = append(arguments, fields...)
	}
	return arguments, nil
}
