package bootconfig

import (
	"regexp"
	"slices"
	"strings"
)

// command is one command of a GRUB script. Its words still have their quotes and variables.
type command struct {
	words []string
	// conditional is true inside an if, a loop or a function.
	conditional bool
}

// item is a menu's entry, or a submenu.
type item struct {
	command
	body script
}

// script is a GRUB script, of which nothing is run.
type script struct {
	commands []command
	menu     []item
}

var token = regexp.MustCompile(`(?s)#[^\n]*|[;\n]|(?:[^\s;'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+`)

func parseScript(text string) script {
	tokens := token.FindAllString(strings.ReplaceAll(text, "\\\n", ""), -1)
	return parseBlock(&tokens, 0)
}

// deepest bounds the nesting of blocks. What lies deeper is read as part of the block around it.
const deepest = 16

// parseBlock takes tokens up to the closing brace.
func parseBlock(tokens *[]string, depth int) (s script) {
	var words []string
	conditions := 0
	end := func() {
		if len(words) > 0 {
			s.commands = append(s.commands, command{words, conditions > 0})
		}
		words = nil
	}
	for len(*tokens) > 0 {
		next := (*tokens)[0]
		*tokens = (*tokens)[1:]
		switch first := len(words) == 0; {
		case next == "}":
			end()
			return s
		case next == "{" && depth < deepest:
			body := parseBlock(tokens, depth+1)
			if !first && (words[0] == "menuentry" || words[0] == "submenu") {
				s.menu = append(s.menu, item{command{words, conditions > 0}, body})
			} else {
				for _, inner := range body.commands {
					s.commands = append(s.commands, command{inner.words, true})
				}
			}
			end()
		case next == ";" || next == "\n" || next[0] == '#':
			end()
		case first && slices.Contains([]string{"if", "for", "while", "until"}, next):
			conditions++
		case first && (next == "fi" || next == "done"):
			conditions--
		case first && slices.Contains([]string{"then", "else", "elif", "do"}, next):
		default:
			words = append(words, next)
		}
	}
	end()
	return s
}

// named returns the commands that have one of the names.
func (s script) named(names ...string) []command {
	return slices.DeleteFunc(slices.Clone(s.commands), func(c command) bool { return !slices.Contains(names, c.words[0]) })
}

// assigns returns the word that the command gives to a variable.
func (c command) assigns(variable string) (string, bool) {
	if c.words[0] == "set" && len(c.words) > 1 {
		return strings.CutPrefix(c.words[1], variable+"=")
	}
	return strings.CutPrefix(c.words[0], variable+"=")
}
