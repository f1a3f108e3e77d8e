package firewall

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// savedWord is a word of iptables-save, in which a comment is in quotes.
	savedWord = regexp.MustCompile(`"(\\.|[^"\\])*"|\S+`)

	savedFields = map[string]field{
		"-i": inLink, "-o": outLink, "-p": transport, "-s": source, "-d": destination, "--dst-type": destinationType,
		"--sport": sourcePort, "--sports": sourcePort, "--dport": destinationPort, "--dports": destinationPort, "--ctstate": state, "--state": state,
	}
	savedActions = map[string]action{"ACCEPT": accept, "DROP": drop, "REJECT": drop, "RETURN": leave}
	// harmless options hold for the first packet of an ordinary connection.
	harmless = []string{"-m", "--comment", "--limit", "--limit-burst"}
)

// parseSaved reads the filter table as iptables-save prints it.
func parseSaved(program, family, saved string) table {
	t := table{program: program, family: family, name: "filter", chains: map[string]*chain{}}
	for line := range strings.Lines(saved) {
		words := savedWord.FindAllString(line, -1)
		switch {
		case len(words) < 2:
		case strings.HasPrefix(line, ":"):
			c := &chain{drops: words[1] == "DROP"}
			if t.chains[words[0][1:]] = c; words[1] != "-" {
				c.hook = strings.ToLower(words[0][1:])
			}
		case words[0] == "-A" && t.chains[words[1]] != nil:
			t.chains[words[1]].rules = append(t.chains[words[1]].rules, t.parseSavedRule(words[2:]))
		}
	}
	return t
}

func (t table) parseSavedRule(words []string) (r rule) {
	for i, word := range words {
		if !strings.HasPrefix(word, "-") {
			continue
		}
		var value string
		if i+1 < len(words) {
			value = words[i+1]
		}
		switch {
		case word == "-g":
			r.action, r.target = goTo, value
			return r
		case word == "-j" && t.chains[value] != nil:
			r.action, r.target = jump, value
			return r
		case word == "-j":
			r.action = savedActions[value]
			return r
		case slices.Contains(harmless, word):
			continue
		}
		c := condition{field: savedFields[word], negated: i > 0 && words[i-1] == "!"}
		switch c.field {
		case inLink, outLink:
			if prefix, wild := strings.CutSuffix(value, "+"); wild {
				value = prefix + "*"
			}
		case sourcePort, destinationPort:
			value = strings.ReplaceAll(value, ":", "-")
		default:
			value = strings.ToLower(value)
		}
		c.values = strings.Split(value, ",")
		r.conditions = append(r.conditions, c)
	}
	return r
}
