package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/muster/muster/internal/testenv"
)

// figures are one build's measurements in one round, by their units.
type figures map[string]float64

// BenchmarkFleet measures this build beside the last release. The two alternate, since a machine's speed drifts.
//
//	MUSTER_HOSTS     simulated hosts; 10000
//	MUSTER_ROUNDS    3
//	MUSTER_BUILDS    release,this
//	MUSTER_PARTS     place,tenth,claim,apply,rest,restart,three; rest and restart imply apply
//	MUSTER_PROFILES  a directory for profiles of this build's manager and simulation
func BenchmarkFleet(b *testing.B) {
	hosts := must(strconv.Atoi(cmp.Or(os.Getenv("MUSTER_HOSTS"), "10000")))
	rounds := must(strconv.Atoi(cmp.Or(os.Getenv("MUSTER_ROUNDS"), "3")))
	builds := chosenOf(b, "MUSTER_BUILDS", "release", "this")
	parts := chosenOf(b, "MUSTER_PARTS", "place", "tenth", "claim", "apply", "rest", "restart", "three")
	samples := map[string]map[string][]float64{}
	for b.Loop() {
		for round := range rounds {
			for _, build := range builds {
				measured := measureBuild(b, build, hosts, parts)
				// A benchmark's log is cut short, and comes only at its end.
				fmt.Printf("round %d, %s:", round+1, build)
				for _, unit := range slices.Sorted(maps.Keys(measured)) {
					if samples[unit] == nil {
						samples[unit] = map[string][]float64{}
					}
					samples[unit][build] = append(samples[unit][build], measured[unit])
					fmt.Printf(" %s=%.4g", unit, measured[unit])
				}
				fmt.Println()
			}
			slices.Reverse(builds)
		}
	}
	reportMedians(b, samples)
}

// chosenOf returns the names that a variable lists, or all.
func chosenOf(b *testing.B, variable string, all ...string) []string {
	chosen := strings.Split(cmp.Or(os.Getenv(variable), strings.Join(all, ",")), ",")
	for _, name := range chosen {
		if !slices.Contains(all, name) {
			b.Fatalf("%s names %q; choose among %s", variable, name, strings.Join(all, ","))
		}
	}
	return chosen
}

// built returns the path of a program that `make bench` builds.
func built(b *testing.B, name string) string {
	path := must(filepath.Abs(filepath.Join("..", "bin", name)))
	if _, err := os.Stat(path); err != nil {
		testenv.Unable(b, "this benchmark needs bin/"+name+"; run `make bench`")
	}
	return path
}

func measureBuild(b *testing.B, build string, hosts int, parts []string) figures {
	wants := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(parts, name) })
	}
	measured, binary, suffix := figures{}, musterPath, ""
	if build == "release" {
		binary, suffix = built(b, "muster-released"), "-released"
	}
	if wants("place") {
		measured["place-ms"] = timePlacing(b, built(b, "placement"+suffix+".test"))
	}
	if wants("tenth") {
		f := newFleetOf(b, binary, hosts/10, 1)
		measured["tenth-ready-s"] = f.makeClusters()["ready-s"]
		f.muster("lab", "down")
	}
	if wants("claim", "apply", "rest", "restart") {
		f := newFleetOf(b, binary, hosts, 1)
		if wants("claim") {
			measured["claim-ms"] = f.claims()
		}
		if wants("apply", "rest", "restart") {
			maps.Copy(measured, f.makeClusters())
		}
		if wants("rest") {
			maps.Copy(measured, f.rests())
		}
		if wants("restart") {
			maps.Copy(measured, f.restarts())
		}
		f.muster("lab", "down")
	}
	if wants("three") && build == "this" {
		f := newFleetOf(b, binary, hosts, 3)
		three := f.makeClusters()
		measured["three-ready-s"], measured["three-cpu-s"] = three["ready-s"], three["manager-cpu-s"]
		f.muster("lab", "down")
	}
	for unit, of := range map[string][2]string{"x-tenth": {"ready-s", "tenth-ready-s"}, "three-x-cpu": {"three-cpu-s", "manager-cpu-s"}} {
		if measured[of[0]] > 0 && measured[of[1]] > 0 {
			measured[unit] = measured[of[0]] / measured[of[1]]
		}
	}
	return measured
}

// timePlacing runs a build's own benchmark of placing 100 of 10,000 hosts with what a running manager knows of them, and returns milliseconds.
func timePlacing(b *testing.B, program string) float64 {
	s := newShell(b)
	output := s.must(s.try(program, "-test.run", "^$", "-test.bench", "^BenchmarkPlace$/^100_of_10000$/=true$"))
	found := regexp.MustCompile(`([\d.]+) ns/op`).FindStringSubmatch(output)
	if found == nil {
		b.Fatalf("%s measured nothing:\n%s", program, output)
	}
	return must(strconv.ParseFloat(found[1], 64)) / 1e6
}

func reportMedians(b *testing.B, samples map[string]map[string][]float64) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "median\trelease\tthis\tthis/release")
	for _, unit := range slices.Sorted(maps.Keys(samples)) {
		release, this := samples[unit]["release"], samples[unit]["this"]
		cells := []string{unit, "", "", ""}
		if len(release) > 0 {
			cells[1] = fmt.Sprintf("%.4g", median(release))
		}
		if len(this) > 0 {
			cells[2] = fmt.Sprintf("%.4g", median(this))
			b.ReportMetric(median(this), unit)
		}
		if len(release) > 0 && len(this) > 0 && median(release) > 0 {
			cells[3] = fmt.Sprintf("%.2f", median(this)/median(release))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
