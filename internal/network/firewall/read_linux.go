package firewall

import (
	"context"
	"fmt"
	"math/bits"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/network/podnet"
)

const patience = 30 * time.Second

var (
	families = map[nftables.TableFamily]string{nftables.TableFamilyIPv4: "ip", nftables.TableFamilyIPv6: "ip6", nftables.TableFamilyINet: "inet"}
	hooks    = []nftables.ChainHook{*nftables.ChainHookInput, *nftables.ChainHookForward, *nftables.ChainHookOutput}
)

// Read lists the rules in the caller's network namespace, but for those of a node's own programs. It needs root.
func Read(ctx context.Context) (Rules, error) {
	var rules Rules
	chains, err := new(nftables.Conn).ListChains()
	if err != nil {
		return rules, fmt.Errorf("listing nftables chains: %w", err)
	}
	seen := map[string]bool{}
	for _, c := range chains {
		family, name := families[c.Table.Family], c.Table.Name
		filters := family != "" && c.Type == nftables.ChainTypeFilter && c.Hooknum != nil && slices.Contains(hooks, *c.Hooknum)
		if !filters || podnet.IsOwnTable(name) || seen[family+" "+name] || isDormant(c.Table) {
			continue
		}
		seen[family+" "+name] = true
		t, err := readTable(ctx, family, name, c.Name)
		if err != nil {
			return rules, err
		}
		rules.tables = append(rules.tables, t)
	}
	for _, family := range []string{"ip", "ip6"} {
		// Asking the legacy program about a table that is not loaded would load it.
		loaded, _ := os.ReadFile("/proc/thread-self/net/" + family + "_tables_names")
		program := iptablesOf(family, "legacy")
		if !strings.Contains(string(loaded), "filter") || program == "" {
			continue
		}
		saved, err := run(ctx, program+"-save", "-t", "filter")
		if err != nil {
			return rules, err
		}
		rules.tables = append(rules.tables, parseSaved(program, family, saved))
	}
	return rules, nil
}

// readTable has iptables list a table that it has written, since nft cannot show all of its matches.
func readTable(ctx context.Context, family, name, baseChain string) (table, error) {
	if name == "filter" && family != "inet" && baseChain == strings.ToUpper(baseChain) {
		if program := iptablesOf(family, "nft"); program != "" {
			saved, err := run(ctx, program+"-save", "-t", "filter")
			if t := parseSaved(program, family, saved); err == nil && t.chains[baseChain] != nil {
				return t, nil
			}
		}
	}
	listed, err := run(ctx, "nft", "--json", "list", "table", family, name)
	if err != nil {
		return table{}, err
	}
	return parseListing(family, name, []byte(listed))
}

// isDormant asks the kernel, since not every nft lists the flag.
func isDormant(t *nftables.Table) bool {
	found, err := new(nftables.Conn).ListTableOfFamily(t.Name, t.Family)
	// The library leaves the flags in the network's byte order.
	return err == nil && (found.Flags|bits.ReverseBytes32(found.Flags))&unix.NFT_TABLE_F_DORMANT != 0
}

// iptablesOf returns the shortest name of a family's iptables with a backend, or "".
func iptablesOf(family, backend string) string {
	short := family + "tables"
	usual, _ := exec.LookPath(short)
	wanted, _ := exec.LookPath(short + "-" + backend)
	usualFile, _ := os.Stat(usual)
	switch wantedFile, err := os.Stat(wanted); {
	case err != nil:
		return ""
	case os.SameFile(usualFile, wantedFile):
		return short
	}
	return short + "-" + backend
}

func run(ctx context.Context, program string, args ...string) (string, error) {
	return command.Options{Timeout: patience}.Output(ctx, program, args...)
}
