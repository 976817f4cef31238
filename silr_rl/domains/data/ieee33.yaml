# The 33-bus feeder of Baran and Wu (1989), as pandapower has it. The devices, the ratings and the band are synthetic.
network: case33bw
voltage_band: [0.96, 1.04]
ratings_ka: {all: 0.12, line_0: 0.25, line_1: 0.2, line_16: 0.025, line_23: 0.04, line_31: 0.03}
devices:
  - {name: solar17, kind: solar, bus: 17, p_mw: 2.5, q_mvar: 1}
  - {name: solar24, kind: solar, bus: 24, p_mw: 4}
  - {name: wind32, kind: wind, bus: 32, p_mw: 4, q_mvar: 1.6}
  - {name: battery13, kind: battery, bus: 13, p_mw: 1, mwh: 4}
  - {name: shed29, kind: shed, bus: 29, share: 1}
scenarios:
  load_scale: [0.4, 1.2]
  generation_scale: [0.3, 1]
  load_factors: {load_16: [0, 24], load_23: [0, 4], load_31: [0, 36]} # large customers, beside the three generators
