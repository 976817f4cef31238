# pandapower's CIGRE medium-voltage feeder, with loads that can be shed. docs/results.md writes cigre.json.
network: cigre.json
voltage_band: [0.95, 1.05]
devices:
  - {kind: wind, name: "WKA 7", q_mvar: 0.5}
  - {kind: battery, name: "Battery *", mwh: 2}
  - {kind: shed, name: "Load R5", share: 0.5}
  - {kind: shed, name: "Load CI9", share: 0.5}
scenarios: {load_scale: [0.8, 1.08]}
