package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/importer"
)

func newImport(env *environment) *cobra.Command {
	var (
		options importer.Options
		output  string
	)
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Print Muster resources for a spreadsheet, NetBox's devices, BareMetalHosts, Hardware or SIPClusters",
		Long: `Print Muster resources for CSV files, .xlsx workbooks, NetBox's export of devices, Metal3 BareMetalHosts,
Tinkerbell Hardware with its Rufio Machines, the Secrets of both, and Airship SIPClusters.

A table has the columns name, address, bmc, username and password, and for installing mac, prefix, gateway,
nameservers, vlan, bond, disk serial and image. Only name is needed, and any other column becomes a label.
The output holds the BMC passwords. Nothing is dialled or installed, and - is standard input.`,
		Example: "  muster import hosts.csv | muster apply -f -\n  muster import --network oam-ipv4 hosts.yaml secrets.yaml sipcluster.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error {
			if output != "yaml" && output != "json" {
				return usagef("--output is %q, and must be yaml or json", output)
			}
			inventory, err := readInventory(env, paths, options)
			if err != nil {
				return err
			}
			for _, warning := range inventory.Warnings {
				fmt.Fprintln(env.ErrOut, "warning:", warning)
			}
			if output == "json" {
				return inventory.WriteJSON(env.Out)
			}
			return inventory.WriteYAML(env.Out)
		},
	}
	cmd.Flags().StringVar(&options.Network, "network", "", "the network id or interface that gives a BareMetalHost or Hardware its address (default: the SIPCluster's nodeInterfaceId)")
	cmd.Flags().StringArrayVar(&options.Roles, "role", nil, "import only a table's rows with this role; may be repeated (default for NetBox: roles that sound like servers)")
	cmd.Flags().StringArrayVar(&options.Sheets, "sheet", nil, "read only this sheet of a workbook; may be repeated (default: each that has a table of hosts)")
	cmd.Flags().StringVarP(&output, "output", "o", "yaml", "yaml, or json for a List")
	return cmd
}

func readInventory(env *environment, paths []string, options importer.Options) (*importer.Inventory, error) {
	var files []importer.File
	for _, path := range paths {
		if path == "-" {
			files = append(files, importer.File{Name: "standard input", Content: env.In})
			continue
		}
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		files = append(files, importer.File{Name: path, Content: file})
	}
	return importer.Read(files, options)
}
