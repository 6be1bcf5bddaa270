<!-- A rotary (Furuta) pendulum of desk size: a DC motor turns the arm, and the pendulum swings freely at its tip. -->
<mujoco model="furuta">
  <option timestep="0.005" integrator="implicitfast">
    <flag contact="disable"/>
  </option>
  <visual>
    <headlight ambient="0.45 0.45 0.45" diffuse="0.5 0.5 0.5"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="flat" rgb1="1 1 1" rgb2="1 1 1" width="8" height="48"/>
  </asset>
  <worldbody>
    <camera pos="0.36 -0.24 0.3" xyaxes="0.555 0.832 0 -0.24 0.16 0.957"/>
    <geom name="foot" type="cylinder" size="0.05 0.005" pos="0 0 0.005" rgba="0.25 0.27 0.3 1"/>
    <geom name="motor" type="cylinder" size="0.018 0.075" pos="0 0 0.085" rgba="0.55 0.58 0.62 1"/>
    <body name="arm" pos="0 0 0.17">
      <joint name="arm" axis="0 0 1" damping="3e-4" armature="5e-6"/>
      <geom type="capsule" fromto="0 0 0 0.09 0 0" size="0.004" mass="0.03" rgba="0.3 0.32 0.36 1"/>
      <geom name="encoder" type="cylinder" fromto="0.01 0 0 0.035 0 0" size="0.012" mass="0.04" rgba="0.1 0.35 0.7 1"/>
      <body name="pendulum" pos="0.09 0 0">
        <joint name="pendulum" axis="1 0 0" damping="1e-5"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.14" size="0.004" mass="0.025" rgba="0.9 0.35 0.1 1"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <!-- The control is the H-bridge's duty. With 12 V, 8 ohms and k = 0.04 N m/A, the torque is
         (k V / R) duty - (k k / R) speed, and the second term is the back-EMF. -->
    <general name="motor" joint="arm" ctrlrange="-1 1" gainprm="0.06" biastype="affine" biasprm="0 0 -2e-4"/>
  </actuator>
  <sensor>
    <jointpos name="arm" joint="arm"/>
    <jointpos name="pendulum" joint="pendulum"/>
  </sensor>
</mujoco>
