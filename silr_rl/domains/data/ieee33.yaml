# The 33-bus feeder of Baran and Wu (1989), as pandapower has it. The devices, the ratings and the band are synthetic.
network: case33bw
voltage_band: [0.95, 1.05]
ratings_ka: {all: 0.1, line_0: 0.22, line_1: 0.2, line_2: 0.14, line_3: 0.14, line_4: 0.14}
devices:
  - {name: solar17, kind: solar, bus: 17, p_mw: 2.5, q_mvar: 0.5}
  - {name: solar24, kind: solar, bus: 24, p_mw: 4}
  - {name: wind32, kind: wind, bus: 32, p_mw: 3, q_mvar: 0.8}
  - {name: battery13, kind: battery, bus: 13, p_mw: 0.6, mwh: 2}
  - {name: shed29, kind: shed, bus: 29, share: 1}
scenarios:
  load_scale: [0.3, 1.5]
